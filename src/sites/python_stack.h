// The calling thread's Python frames, in a process that happens to hold CPython.
//
// Frameworks allocate with the interpreter's lock released and their own locks held, so taking it
// here could deadlock, and every public way to walk frames needs it. A thread's own frames cannot
// change while it is in native code, so they are read in place, as Python's fault handler does.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace strata::detail {

/// A str object's storage. It is valid until the thread returns to Python.
struct PythonText {
  std::string_view bytes;
  unsigned width = 1;  ///< The bytes in each code point.

  [[nodiscard]] std::string utf8() const;
};

struct PythonFrame {
  PythonText file;
  PythonText function;
  int line = 0;
};

/// An address in the interpreter's code, or 0 if the process has none.
Address python_interpreter();

/// Fills `frames`, innermost first, and returns how many. There are none on a thread that Python
/// has not called, or with an interpreter other than a regular build of CPython 3.8 to 3.15.
std::size_t read_python_frames(std::span<PythonFrame> frames);

}  // namespace strata::detail
