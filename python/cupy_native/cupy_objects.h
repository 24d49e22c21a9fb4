// Makes the two objects that CuPy wants for each array: a BaseMemory, and a MemoryPointer to it.
//
// Their constructors cost more than the allocation, so the fields are written directly. That is
// done only if a sample which CuPy has built proves the layout. Otherwise the constructors run.
#pragma once

#include <cstddef>
#include <cstdint>

#include "python_abi.h"

namespace strata::cupy {

class CupyObjects {
 public:
  struct Extent {
    std::uintptr_t address;
    std::size_t bytes;
    int device;
  };

  /// Derives a type from BaseMemory, with `extra_bytes` that start as zeros, and a `finalize` that
  /// runs before each object goes. False with an exception set.
  bool bind(PyObject* base_memory, PyObject* memory_pointer, std::size_t extra_bytes,
            void (*finalize)(PyObject*));

  [[nodiscard]] PyObject* memory_type() const { return memory_type_; }
  [[nodiscard]] bool writes_directly() const { return writes_directly_; }

  [[nodiscard]] PyObject* new_memory() const { return PyType_GenericAlloc(memory_type_, 0); }
  [[nodiscard]] void* extra_of(PyObject* memory) const { return at<void>(memory, extra_offset_); }

  /// Gives `memory` its extent, and returns a new MemoryPointer to its start.
  PyObject* point_to(PyObject* memory, const Extent& extent) const {
    return writes_directly_ ? write_fields(memory, extent) : call_constructor(memory, extent);
  }

 private:
  /// As CuPy 13 and 14 declare them. Extent is BaseMemory's.
  struct PointerFields {
    void* methods;
    std::uintptr_t address;
    int device;
    PyObject* memory;
  };

  template <typename Value>
  static Value* at(PyObject* object, std::size_t offset) {
    return reinterpret_cast<Value*>(reinterpret_cast<char*>(object) + offset);
  }

  PyObject* write_fields(PyObject* memory, const Extent& extent) const;
  PyObject* call_constructor(PyObject* memory, const Extent& extent) const;
  bool layout_is_known(PyObject* base_memory);

  PyObject* memory_type_ = nullptr;
  PyObject* pointer_type_ = nullptr;
  PyObject* no_arguments_ = nullptr;
  PyObject* (*new_pointer_)(PyObject* type, PyObject* arguments, PyObject* keywords) = nullptr;
  std::size_t header_bytes_ = 0;
  std::size_t extra_offset_ = 0;
  bool writes_directly_ = false;
};

}  // namespace strata::cupy
