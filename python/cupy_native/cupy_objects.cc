#include "cupy_objects.h"

#include <array>
#include <utility>

namespace strata::cupy {
namespace {

std::size_t instance_bytes(PyObject* type) {
  return take_number(PyObject_GetAttrString(type, "__basicsize__"));
}

bool set_number(PyObject* object, const char* name, std::size_t value) {
  PyObject* number = PyLong_FromSize_t(value);
  const bool done = number != nullptr && PyObject_SetAttrString(object, name, number) == 0;
  Py_DecRef(number);
  return done;
}

}  // namespace

bool CupyObjects::bind(PyObject* base_memory, PyObject* memory_pointer, std::size_t extra_bytes,
                       void (*finalize)(PyObject*)) {
  const std::size_t base_bytes = instance_bytes(base_memory);
  if (base_bytes == kFailed) return false;
  extra_offset_ = (base_bytes + alignof(void*) - 1) / alignof(void*) * alignof(void*);
  std::array<PyType_Slot, 2> slots{{{kFinalizeSlot, reinterpret_cast<void*>(finalize)}, {}}};
  PyType_Spec spec{"strata_alloc.cupy.DeviceMemory", static_cast<int>(extra_offset_ + extra_bytes),
                   0, 0, slots.data()};
  memory_type_ = PyType_FromSpecWithBases(&spec, base_memory);
  if (memory_type_ == nullptr) return false;
  pointer_type_ = memory_pointer;
  writes_directly_ = layout_is_known(base_memory);
  PyErr_Clear();
  return true;
}

// The sizes show that there is no other field, and the sample that each is where it is expected.
bool CupyObjects::layout_is_known(PyObject* base_memory) {
  header_bytes_ = instance_bytes(&PyBaseObject_Type);
  if (header_bytes_ == kFailed || instance_bytes(base_memory) != header_bytes_ + sizeof(Extent) ||
      instance_bytes(pointer_type_) != header_bytes_ + sizeof(PointerFields)) {
    return false;
  }
  new_pointer_ = reinterpret_cast<decltype(new_pointer_)>(PyType_GetSlot(pointer_type_, kNewSlot));
  no_arguments_ = PyTuple_New(0);
  PyObject* memory = new_pointer_ != nullptr && no_arguments_ != nullptr ? new_memory() : nullptr;
  if (memory == nullptr) return false;

  constexpr Extent kSample{0x7654321000, 0x123456789, 0x2468};
  PyObject* pointer = call_constructor(memory, kSample);
  bool known = pointer != nullptr;
  if (known) {
    const Extent& extent = *at<Extent>(memory, header_bytes_);
    const PointerFields& fields = *at<PointerFields>(pointer, header_bytes_);
    known = extent.address == kSample.address && extent.bytes == kSample.bytes &&
            extent.device == kSample.device && fields.address == kSample.address &&
            fields.device == kSample.device && fields.memory == memory;
  }
  Py_DecRef(pointer);
  Py_DecRef(memory);
  return known;
}

PyObject* CupyObjects::write_fields(PyObject* memory, const Extent& extent) const {
  *at<Extent>(memory, header_bytes_) = extent;
  PyObject* pointer = new_pointer_(pointer_type_, no_arguments_, nullptr);
  if (pointer == nullptr) return nullptr;
  PointerFields& fields = *at<PointerFields>(pointer, header_bytes_);
  fields.address = extent.address;
  fields.device = extent.device;
  Py_IncRef(memory);
  Py_DecRef(std::exchange(fields.memory, memory));
  return pointer;
}

PyObject* CupyObjects::call_constructor(PyObject* memory, const Extent& extent) const {
  const bool described = set_number(memory, "ptr", extent.address) &&
                         set_number(memory, "size", extent.bytes) &&
                         set_number(memory, "device_id", static_cast<std::size_t>(extent.device));
  return described ? PyObject_CallFunction(pointer_type_, "Oi", memory, 0) : nullptr;
}

}  // namespace strata::cupy
