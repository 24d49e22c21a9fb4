// The few names of CPython's stable ABI, as of 3.10, that the CuPy allocator uses.
//
// Declared here so that Strata builds without Python's headers. Objects stay opaque, so one binary
// serves every interpreter. The process supplies the symbols.
#pragma once

#include <sys/types.h>

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

struct PyObject;
struct PyThreadState;

struct PyMethodDef {
  const char* name;
  void* function;
  int flags;
  const char* doc;
};

struct PyType_Slot {
  int slot;
  void* value;
};

struct PyType_Spec {
  const char* name;
  int basic_size;
  int item_size;
  unsigned flags;
  PyType_Slot* slots;
};

extern PyObject PyBaseObject_Type;

void Py_IncRef(PyObject* object);
void Py_DecRef(PyObject* object);  // Takes null too.
int Py_IsInitialized();

PyObject* PyThreadState_GetDict();
PyThreadState* PyEval_SaveThread();
void PyEval_RestoreThread(PyThreadState* thread);

PyObject* PyErr_Occurred();
void PyErr_Clear();
void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_Restore(PyObject* type, PyObject* value, PyObject* traceback);
void PyErr_WriteUnraisable(PyObject* context);

PyObject* PyLong_FromLong(long value);
PyObject* PyLong_FromSize_t(std::size_t value);
std::size_t PyLong_AsSize_t(PyObject* number);
PyObject* PyUnicode_InternFromString(const char* text);
PyObject* Py_BuildValue(const char* format, ...);
PyObject* PyDict_New();
PyObject* PyDict_GetItemWithError(PyObject* dict, PyObject* key);
int PyDict_SetItem(PyObject* dict, PyObject* key, PyObject* value);
ssize_t PyDict_Size(PyObject* dict);
ssize_t PyList_Size(PyObject* list);
PyObject* PyTuple_New(ssize_t size);
int PyTuple_SetItem(PyObject* tuple, ssize_t index, PyObject* item);
ssize_t PyTuple_Size(PyObject* tuple);
PyObject* PyTuple_GetItem(PyObject* tuple, ssize_t index);

PyObject* PyObject_GetAttr(PyObject* object, PyObject* name);
PyObject* PyObject_GetAttrString(PyObject* object, const char* name);
int PyObject_SetAttrString(PyObject* object, const char* name, PyObject* value);
int PyObject_IsInstance(PyObject* object, PyObject* type);
PyObject* PyObject_Call(PyObject* callable, PyObject* arguments, PyObject* keywords);
PyObject* PyObject_CallNoArgs(PyObject* callable);
PyObject* PyObject_CallFunction(PyObject* callable, const char* format, ...);
PyObject* PyObject_CallFunctionObjArgs(PyObject* callable, ...);

PyObject* PyCFunction_NewEx(PyMethodDef* definition, PyObject* self, PyObject* module);
PyObject* PyType_FromSpecWithBases(PyType_Spec* spec, PyObject* bases);
void* PyType_GetSlot(PyObject* type, int slot);
PyObject* PyType_GenericAlloc(PyObject* type, ssize_t items);

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

namespace strata::cupy {

inline constexpr int kTakesArrayAndKeywords = 0x82;  // METH_FASTCALL | METH_KEYWORDS
inline constexpr int kNewSlot = 65;                  // Py_tp_new
inline constexpr int kFinalizeSlot = 80;             // Py_tp_finalize

/// What take_number() gives for a failure, with an exception set.
inline constexpr std::size_t kFailed = static_cast<std::size_t>(-1);

/// Reads a call's result and releases it.
inline std::size_t take_number(PyObject* result) {
  if (result == nullptr) return kFailed;
  const std::size_t value = PyLong_AsSize_t(result);
  Py_DecRef(result);
  return value;
}

/// Releases the result of a call whose failure has nobody to go to, as in a destructor.
inline void report_if_failed(PyObject* result, PyObject* callable) {
  if (result == nullptr) PyErr_WriteUnraisable(callable);
  Py_DecRef(result);
}

/// Passes on the arguments of a call with kTakesArrayAndKeywords.
inline PyObject* call_slowly(PyObject* callable, PyObject* const* arguments, ssize_t positional,
                             PyObject* keywords) {
  PyObject* tuple = PyTuple_New(positional);
  PyObject* dict = PyDict_New();
  bool packed = tuple != nullptr && dict != nullptr;
  for (ssize_t i = 0; packed && i < positional; ++i) {
    Py_IncRef(arguments[i]);
    packed = PyTuple_SetItem(tuple, i, arguments[i]) == 0;
  }
  for (ssize_t i = 0; packed && keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
    packed = PyDict_SetItem(dict, PyTuple_GetItem(keywords, i), arguments[positional + i]) == 0;
  }
  PyObject* result = packed ? PyObject_Call(callable, tuple, dict) : nullptr;
  Py_DecRef(tuple);
  Py_DecRef(dict);
  return result;
}

/// Runs a call that may block. Taking the GIL back can end a daemon thread by unwinding it, which
/// must not pass through a destructor or a noexcept function.
template <typename Call>
auto without_gil(Call call) {
  PyThreadState* thread = PyEval_SaveThread();
  const auto result = call();
  PyEval_RestoreThread(thread);
  return result;
}

}  // namespace strata::cupy
