#include "sites/python_stack.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "base/lazy.h"

namespace strata::detail {
namespace {

constexpr std::size_t kAbsent = SIZE_MAX;

/// Byte offsets in CPython's structures on 64-bit machines. They are fixed within a minor version.
struct Layout {
  std::string_view version;
  std::size_t thread_frame;  ///< PyThreadState: frame, cframe or current_frame.
  std::size_t cframe_frame;  ///< _PyCFrame: current_frame.
  std::size_t frame_caller;
  std::size_t frame_code;
  std::size_t frame_instruction;  ///< Absent while frames are objects.
  std::size_t code_file;          ///< co_filename, which co_name follows.
  std::size_t ascii_text;         ///< sizeof(PyASCIIObject)
  std::size_t other_text;         ///< sizeof(PyCompactUnicodeObject)
};

constexpr auto kLayouts = std::to_array<Layout>({
    {"3.8.", 24, kAbsent, 24, 32, kAbsent, 104, 48, 72},
    {"3.9.", 24, kAbsent, 24, 32, kAbsent, 104, 48, 72},
    {"3.10.", 24, kAbsent, 24, 32, kAbsent, 104, 48, 72},
    {"3.11.", 56, 8, 48, 32, 56, 112, 48, 72},
    {"3.12.", 56, 0, 8, 0, 56, 112, 40, 56},
    {"3.13.", 72, kAbsent, 8, 0, 56, 112, 40, 56},
    {"3.14.", 72, kAbsent, 8, 0, 56, 112, 40, 56},
    {"3.15.", 72, kAbsent, 8, 0, 56, 112, 40, 56},
});

constexpr std::size_t kObjectType = 8;
constexpr std::size_t kObjectHeader = 16;
constexpr std::size_t kTypeBasicSize = 32;
constexpr std::size_t kTextLength = 16;
constexpr std::size_t kTextState = 32;
constexpr Address kReferenceTags = 3;  // A frame's reference to its code may be a tagged pointer.

template <typename Value = Address>
Value field(Address object, std::size_t offset) {
  Value value;
  std::memcpy(&value, pointer_to(object + offset), sizeof value);
  return value;
}

Address symbol(const char* name) { return address_of(dlsym(RTLD_DEFAULT, name)); }

template <typename Result, typename... Arguments>
Result call(Address function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

/// None of these functions needs the interpreter's lock.
struct Interpreter {
  Address is_initialized = symbol("Py_IsInitialized");
  Address version = symbol("Py_GetVersion");
  Address this_thread = symbol("PyGILState_GetThisThreadState");
  Address frame_line = symbol("PyFrame_GetLineNumber");
  Address code_line = symbol("PyCode_Addr2Line");
  Address object_type = symbol("PyBaseObject_Type");
  Address code_type = symbol("PyCode_Type");
  Address text_type = symbol("PyUnicode_Type");
  const Layout* layout = find_layout();

  [[nodiscard]] const Layout* find_layout() const {
    for (const Address needed : {is_initialized, version, this_thread, frame_line, code_line,
                                 object_type, code_type, text_type}) {
      if (needed == 0) return nullptr;
    }
    // Free-threaded and reference-tracing builds have a longer object header, which moves the rest.
    if (field(object_type, kTypeBasicSize) != kObjectHeader) return nullptr;
    const std::string_view text = call<const char*>(version);
    for (const Layout& known : kLayouts) {
      if (text.starts_with(known.version)) return &known;
    }
    return nullptr;
  }

  [[nodiscard]] PythonText text_of(Address text) const {
    if (text == 0 || field(text, kObjectType) != text_type) return {"?"};
    const auto state = field<std::uint8_t>(text, kTextState);
    const unsigned width = (state >> 2) & 7;
    const bool compact = (state & 0x20) != 0;
    const bool ascii = (state & 0x40) != 0;
    if (!compact || width == 0 || width > 4) return {"?"};
    const void* start = pointer_to(text + (ascii ? layout->ascii_text : layout->other_text));
    return {{static_cast<const char*>(start), field(text, kTextLength) * width}, width};
  }

  [[nodiscard]] int line_of(Address frame, Address code) const {
    if (layout->frame_instruction == kAbsent) return call<int>(frame_line, pointer_to(frame));
    // The bytecode is the code object's variable part.
    const Address bytecode = code + field(code_type, kTypeBasicSize);
    const auto offset = static_cast<int>(field(frame, layout->frame_instruction) - bytecode);
    return call<int>(code_line, pointer_to(code), offset);
  }
};

const Interpreter& interpreter() {
  static constinit Lazy<Interpreter> found;
  return found.get([] { return Interpreter{}; });
}

}  // namespace

std::string PythonText::utf8() const {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += width) {
    std::uint32_t point = 0;
    std::memcpy(&point, bytes.data() + i, width);
    // Python keeps a file name's undecodable bytes as U+DC80 to U+DCFF.
    if (point < 0x80 || (point >= 0xDC80 && point <= 0xDCFF)) {
      text += static_cast<char>(point & 0xFF);
      continue;
    }
    const int more = point < 0x800 ? 1 : (point < 0x10000 ? 2 : 3);
    text += static_cast<char>((0xFF80U >> more) | (point >> (6 * more)));
    for (int part = more - 1; part >= 0; --part) {
      text += static_cast<char>(0x80 | ((point >> (6 * part)) & 0x3F));
    }
  }
  return text;
}

Address python_interpreter() { return interpreter().is_initialized; }

std::size_t read_python_frames(std::span<PythonFrame> frames) {
  const Interpreter& python = interpreter();
  if (python.layout == nullptr || call<int>(python.is_initialized) == 0) return 0;
  const Layout& layout = *python.layout;
  const Address thread = address_of(call<void*>(python.this_thread));
  Address frame = thread != 0 ? field(thread, layout.thread_frame) : 0;
  if (frame != 0 && layout.cframe_frame != kAbsent) frame = field(frame, layout.cframe_frame);

  std::size_t count = 0;
  for (; frame != 0 && count < frames.size(); frame = field(frame, layout.frame_caller)) {
    const Address code = field(frame, layout.frame_code) & ~kReferenceTags;
    if (code == 0 || field(code, kObjectType) != python.code_type) continue;
    const PythonText file = python.text_of(field(code, layout.code_file));
    // The interpreter adds frames of its own, some of them only once the code is warm.
    if (file.bytes == "<shim>" || file.bytes == "__init__") continue;
    frames[count++] = {file, python.text_of(field(code, layout.code_file + sizeof(Address))),
                       std::max(python.line_of(frame, code), 0)};
  }
  return count;
}

}  // namespace strata::detail
