// The common case of allocating and freeing a CuPy array, with no Python frame.
//
// Everything rare goes to strata_alloc/_cupy/device.py, which loads this with ctypes. Every
// function needs the GIL, and releases it around each call to Strata.
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <utility>

#include "budget.h"
#include "cupy_objects.h"
#include "cupy_streams.h"
#include "python_abi.h"
#include "strata/strata.h"

namespace strata::cupy {
namespace {

/// What strata_cupy_bind() is given. It is never released, because arrays outlive modules.
struct Bound {
  // CuPy's.
  PyObject* base_memory;
  PyObject* memory_pointer;
  PyObject* stream_type;
  PyObject* current_device;
  PyObject* current_stream;
  PyObject* memory_hooks;
  PyObject* stated_limit;
  // The package's.
  PyObject* allocate_by_keyword;
  PyObject* allocate_slowly;
  PyObject* after_growth;
  PyObject* tell_hooks;
  PyObject* postpone;
  PyObject* postponed;
  PyObject* check;
} bound;

/// Strata's part of a memory object, which holds a reference to the stream. The garbage collector
/// cannot see that one, so it never finalises the stream before the array.
struct Block {
  void* address;
  std::size_t bytes;
  int device;
  Origin origin;
};

CupyObjects objects;
CupyStreams streams;
PyObject* hooks_key = nullptr;
std::atomic<Budget*> budgets{nullptr};  // One for each device, once CUDA has started.
int device_count = 0;
bool in_forked_child = false;

Budget& budget_of(int device) { return budgets.load()[device]; }
Block& block_of(PyObject* memory) { return *static_cast<Block*>(objects.extra_of(memory)); }

/// Whether this thread has a memory hook. CuPy keeps one dict of them for a thread's whole life,
/// and Python's own dict for the thread finds that sooner than CuPy does.
bool has_hooks() {
  PyObject* remembered = PyThreadState_GetDict();
  if (remembered == nullptr) return false;
  if (PyObject* hooks = PyDict_GetItemWithError(remembered, hooks_key)) {
    return PyDict_Size(hooks) > 0;
  }
  PyObject* hooks = PyObject_CallNoArgs(bound.memory_hooks);
  const bool any = hooks != nullptr && PyDict_SetItem(remembered, hooks_key, hooks) == 0 &&
                   PyDict_Size(hooks) > 0;
  Py_DecRef(hooks);
  PyErr_Clear();
  return any;
}

void tell_hooks(const char* event, PyObject* memory) {
  report_if_failed(PyObject_CallFunction(bound.tell_hooks, "sO", event, memory), bound.tell_hooks);
}

int free_on_stream(const Block& block) {
  budget_of(block.device).refund(block.bytes);
  return without_gil([&] { return strata_free_async(block.address, block.origin.handle); });
}

void give_back(const Block& block) {
  if (!streams.can_name(block.origin, block.device)) {
    budget_of(block.device).refund(block.bytes);
    const auto address = reinterpret_cast<unsigned long>(block.address);
    report_if_failed(PyObject_CallFunction(bound.postpone, "k", address), bound.postpone);
  } else if (const int status = free_on_stream(block)) {
    report_if_failed(PyObject_CallFunction(bound.check, "i", status), bound.check);
  }
}

void finalize(PyObject* memory) {
  // At exit and after a fork, CUDA may be gone. The stream is kept too, since it would call CUDA.
  if (block_of(memory).address == nullptr || in_forked_child || Py_IsInitialized() == 0) return;
  const Block block = std::exchange(block_of(memory), {});
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);

  const bool hooked = has_hooks();
  if (hooked) tell_hooks("free_preprocess", memory);
  give_back(block);
  if (hooked) tell_hooks("free_postprocess", memory);
  Py_DecRef(block.origin.stream);

  if (type != nullptr) PyErr_Restore(type, value, traceback);
}

/// A MemoryPointer that owns the block, which has been charged. A failure frees it.
PyObject* adopt(const Block& block) {
  PyObject* memory = objects.new_memory();
  if (memory == nullptr) {
    free_on_stream(block);
    return nullptr;
  }
  if (block.address != nullptr) {
    Py_IncRef(block.origin.stream);
    block_of(memory) = block;
  }
  PyObject* pointer = objects.point_to(
      memory, {reinterpret_cast<std::uintptr_t>(block.address), block.bytes, block.device});
  Py_DecRef(memory);
  return pointer;
}

std::uint64_t reserved_on(int device) {
  std::uint64_t bytes = 0;
  strata_get_stat(device, "reserved_bytes", &bytes);
  return bytes;
}

/// Null with no exception set means that Python must take over. `status` is then Strata's, or 0.
PyObject* try_allocate(Block& block, int& status) {
  Budget& budget = budget_of(block.device);
  if (budget.review_is_due(block.bytes) &&
      take_number(PyObject_CallNoArgs(bound.stated_limit)) != budget.limit()) {
    return nullptr;
  }
  if (!budget.charge(block.bytes)) return nullptr;

  const bool watch_growth = budget.growth_may_matter(block.bytes);
  const bool grew = without_gil([&] {
    const std::uint64_t before = watch_growth ? reserved_on(block.device) : 0;
    status = strata_malloc_async(&block.address, block.bytes, block.origin.handle);
    if (!watch_growth) return false;
    const std::uint64_t after = reserved_on(block.device);
    budget.note_reserved(after);
    return after > before;
  });
  if (status != 0) {
    budget.refund(block.bytes);
    return nullptr;
  }
  PyObject* pointer = adopt(block);
  if (pointer != nullptr && grew) {
    report_if_failed(PyObject_CallNoArgs(bound.after_growth), bound.after_growth);
  }
  return pointer;
}

PyObject* allocate(PyObject* size) {
  Block block{};
  block.bytes = PyLong_AsSize_t(size);
  int status = 0;
  if (block.bytes == kFailed) {
    PyErr_Clear();
  } else if (budgets != nullptr && PyList_Size(bound.postponed) == 0 && !has_hooks()) {
    if (device_count > 1) {
      const std::size_t device = take_number(PyObject_CallNoArgs(bound.current_device));
      if (device == kFailed) return nullptr;
      block.device = static_cast<int>(device);
    }
    PyObject* stream = streams.current(block.device);
    if (stream == nullptr) return nullptr;
    PyObject* pointer =
        streams.describe(stream, block.origin) ? try_allocate(block, status) : nullptr;
    Py_DecRef(stream);
    if (pointer != nullptr || PyErr_Occurred() != nullptr) return pointer;
  }
  return PyObject_CallFunction(bound.allocate_slowly, "Oi", size, status);
}

PyObject* call_allocate(PyObject* /*self*/, PyObject* const* arguments, ssize_t positional,
                        PyObject* keywords) {
  if (positional == 1 && keywords == nullptr) return allocate(arguments[0]);
  return call_slowly(bound.allocate_by_keyword, arguments, positional, keywords);
}

}  // namespace

extern "C" {

/// Takes an object with the attributes of Bound. Returns the allocator, the type of its memory, and
/// whether CuPy's layout is the known one. Call it once.
STRATA_API PyObject* strata_cupy_bind(PyObject* names) {
  for (const auto& [field, name] : {std::pair{&bound.base_memory, "base_memory"},
                                    {&bound.memory_pointer, "memory_pointer"},
                                    {&bound.stream_type, "stream_type"},
                                    {&bound.current_device, "current_device"},
                                    {&bound.current_stream, "current_stream"},
                                    {&bound.memory_hooks, "memory_hooks"},
                                    {&bound.stated_limit, "stated_limit"},
                                    {&bound.allocate_by_keyword, "allocate_by_keyword"},
                                    {&bound.allocate_slowly, "allocate_slowly"},
                                    {&bound.after_growth, "after_growth"},
                                    {&bound.tell_hooks, "tell_hooks"},
                                    {&bound.postpone, "postpone"},
                                    {&bound.postponed, "postponed"},
                                    {&bound.check, "check"}}) {
    *field = PyObject_GetAttrString(names, name);
    if (*field == nullptr) return nullptr;
  }
  hooks_key = PyUnicode_InternFromString("strata_alloc.cupy.hooks");
  if (hooks_key == nullptr || !streams.bind(bound.stream_type, bound.current_stream) ||
      !objects.bind(bound.base_memory, bound.memory_pointer, sizeof(Block), finalize)) {
    return nullptr;
  }
  static PyMethodDef definition{
      "allocate", reinterpret_cast<void*>(call_allocate), kTakesArrayAndKeywords,
      "allocate(size)\n--\n\n"
      "A `cupy.cuda.MemoryPointer` to memory that is allocated and freed on the current stream."};
  return Py_BuildValue("NOi", PyCFunction_NewEx(&definition, nullptr, nullptr),
                       objects.memory_type(), objects.writes_directly() ? 1 : 0);
}

/// Call it once, when CUDA has started: a child that was forked earlier can start CUDA itself.
STRATA_API void strata_cupy_start(int devices) {
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
  device_count = devices;
  budgets = new Budget[static_cast<std::size_t>(devices)];
}

STRATA_API bool strata_cupy_charge(int device, std::size_t bytes) {
  return budget_of(device).charge(bytes);
}

STRATA_API void strata_cupy_refund(int device, std::size_t bytes) {
  budget_of(device).refund(bytes);
}

STRATA_API std::size_t strata_cupy_used(int device) { return budget_of(device).used(); }

STRATA_API void strata_cupy_set_limit(int device, std::size_t limit, std::size_t elsewhere) {
  budget_of(device).set_limit(limit, elsewhere);
}

STRATA_API PyObject* strata_cupy_adopt(void* address, std::size_t bytes, int device,
                                       PyObject* stream) {
  Block block{address, bytes, device, {}};
  return streams.describe(stream, block.origin) ? adopt(block) : nullptr;
}

/// Frees the block ahead of its object.
STRATA_API void strata_cupy_free(PyObject* memory) { finalize(memory); }

/// Has `memory` freed on `stream` from now on, and records its present stream instead. It does
/// nothing unless both can be named. Returns Strata's status.
STRATA_API int strata_cupy_move(PyObject* memory, PyObject* stream) {
  Block& block = block_of(memory);
  Origin origin{};
  if (block.address == nullptr || !streams.describe(stream, origin) || !streams.is_owned(origin) ||
      !streams.can_name(block.origin, block.device)) {
    return 0;
  }
  // The old stream is taken out first, so that no other thread can drop it meanwhile.
  Py_IncRef(stream);
  const Origin old = std::exchange(block.origin, origin);
  const int status = without_gil([&] { return strata_record_stream(block.address, old.handle); });
  Py_DecRef(old.stream);
  return status;
}

}  // extern "C"

}  // namespace strata::cupy
