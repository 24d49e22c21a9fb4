// What a block must know of its CuPy stream to be freed on it.
#pragma once

#include <atomic>
#include <cstdint>

#include "python_abi.h"
#include "strata/strata.h"

namespace strata::cupy {

struct Origin {
  PyObject* stream;
  cudaStream_t handle;
  std::uint64_t thread;  ///< Only for the per-thread stream.
};

class CupyStreams {
 public:
  /// `current_stream` takes a device. False with an exception set.
  bool bind(PyObject* stream_type, PyObject* current_stream) {
    stream_type_ = stream_type;
    current_stream_ = current_stream;
    ptr_ = PyUnicode_InternFromString("ptr");
    device_id_ = PyUnicode_InternFromString("device_id");
    return ptr_ != nullptr && device_id_ != nullptr;
  }

  [[nodiscard]] PyObject* current(int device) const {
    PyObject* number = PyLong_FromLong(device);
    if (number == nullptr) return nullptr;
    PyObject* stream = PyObject_CallFunctionObjArgs(current_stream_, number, nullptr);
    Py_DecRef(number);
    return stream;
  }

  /// It borrows `stream`. False with an exception set.
  bool describe(PyObject* stream, Origin& origin) const {
    const std::size_t number = take_number(PyObject_GetAttr(stream, ptr_));
    origin = {stream, reinterpret_cast<cudaStream_t>(number),
              number == kPerThreadStream ? this_thread() : 0};
    return number != kFailed;
  }

  /// Whether a reference keeps the stream alive. One from elsewhere may be destroyed at any time.
  /// That is an ExternalStream, or what Stream.from_external() makes, whose device is -1.
  [[nodiscard]] bool is_owned(const Origin& origin) const {
    if (reinterpret_cast<std::uintptr_t>(origin.handle) <= kPerThreadStream) return true;
    const bool owned = PyObject_IsInstance(origin.stream, stream_type_) > 0 &&
                       take_number(PyObject_GetAttr(origin.stream, device_id_)) != kFailed;
    if (!owned) PyErr_Clear();
    return owned;
  }

  /// Whether the handle is sure to mean the stream that it meant at first.
  [[nodiscard]] bool can_name(const Origin& origin, int device) const {
    if (origin.thread != 0) return origin.thread == this_thread();
    if (is_owned(origin)) return true;
    PyObject* now = current(device);
    Py_DecRef(now);  // Only its identity matters.
    PyErr_Clear();
    return now == origin.stream;
  }

 private:
  static constexpr std::uintptr_t kPerThreadStream = 2;  // The other default streams are below it.

  /// Unlike pthread_self(), this is not handed on to a later thread.
  static std::uint64_t this_thread() {
    static std::atomic<std::uint64_t> threads{0};
    thread_local const std::uint64_t number = ++threads;
    return number;
  }

  PyObject* stream_type_ = nullptr;
  PyObject* current_stream_ = nullptr;
  PyObject* ptr_ = nullptr;
  PyObject* device_id_ = nullptr;
};

}  // namespace strata::cupy
