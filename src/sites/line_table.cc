#include "sites/line_table.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace strata::detail {
namespace {

// From the DWARF 5 standard: DW_FORM_*, DW_LNCT_*, DW_LNS_* and DW_LNE_*.
enum Form : std::uint8_t {
  kData2 = 0x05,
  kString = 0x08,
  kData1 = 0x0B,
  kUnsignedData = 0x0F,
  kData16 = 0x1E,
  kLineString = 0x1F,
};
enum Content : std::uint8_t { kPath = 1, kFolderIndex = 2 };
enum Opcode : std::uint8_t {
  kExtended = 0,
  kCopy = 1,
  kAdvanceAddress = 2,
  kAdvanceLine = 3,
  kSetFile = 4,
  kAddConstant = 8,
  kAdvanceFixed = 9,
};
enum ExtendedOpcode : std::uint8_t { kEndSequence = 1, kSetAddress = 2 };

/// A read past the end fails. From then on there are no bytes, and every number is 0.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] bool failed() const { return failed_; }
  void fail() { rest_ = {}, failed_ = true; }

  std::string_view bytes(std::uint64_t count) {
    if (count > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Number>
  Number fixed() {
    Number number = 0;
    const std::string_view taken = bytes(sizeof number);
    if (!taken.empty()) std::memcpy(&number, taken.data(), sizeof number);
    return number;
  }

  std::uint8_t byte() { return fixed<std::uint8_t>(); }
  std::uint64_t offset(bool wide) { return wide ? fixed<std::uint64_t>() : fixed<std::uint32_t>(); }

  /// A negative number wraps around, so adding it subtracts.
  std::uint64_t leb128(bool is_signed = false) {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t part = byte();
      number |= (part & 0x7F) << shift;
      if ((part & 0x80) == 0) return is_signed ? number - ((part & 0x40) << 1 << shift) : number;
    }
    fail();
    return 0;
  }

  std::string_view text() {
    const std::string_view taken = bytes(rest_.find('\0'));
    byte();
    return taken;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

struct Entry {
  std::string_view path;
  std::uint64_t folder = 0;
};

/// Reads at most `most` folders or files, in the forms that GCC and Clang write.
std::vector<Entry> read_entries(Cursor& header, bool wide, std::string_view strings,
                                std::uint64_t most) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> columns(header.byte());
  for (auto& [content, form] : columns) content = header.leb128(), form = header.leb128();
  std::vector<Entry> entries;
  for (std::uint64_t left = std::min(header.leb128(), most); left > 0 && !header.failed(); --left) {
    Entry& entry = entries.emplace_back();
    for (const auto& [content, form] : columns) {
      std::string_view text;
      std::uint64_t number = 0;
      switch (form) {
        case kString:
          text = header.text();
          break;
        case kLineString: {
          Cursor table(strings);
          table.bytes(header.offset(wide));
          text = table.text();
          break;
        }
        case kData1:
          number = header.byte();
          break;
        case kData2:
          number = header.fixed<std::uint16_t>();
          break;
        case kUnsignedData:
          number = header.leb128();
          break;
        case kData16:
          header.bytes(16);
          break;
        default:
          header.fail();
      }
      if (content == kPath) entry.path = text;
      if (content == kFolderIndex) entry.folder = number;
    }
    if (entry.path.empty()) header.fail();
  }
  return entries;
}

/// Folder 0 is the one that the compiler ran in, and the others may be relative to it.
std::string path_of(const Entry& file, const std::vector<Entry>& folders) {
  std::string path(file.path);
  const auto put_under = [&](const Entry& folder) {
    if (!path.starts_with('/')) path = std::string(folder.path) + "/" + path;
  };
  if (file.folder != 0) put_under(folders[file.folder]);
  put_under(folders[0]);
  return path;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// What it takes to run one compilation unit's line program.
struct Header {
  std::uint64_t instruction_bytes = 0;
  std::int8_t line_base = 0;
  std::uint8_t line_range = 0;
  std::uint8_t first_special = 0;
  std::string_view operand_counts;  ///< Of the opcodes from 1 up to `first_special`.
  std::string file0;
  std::string file1;
};

/// Leaves `unit` at its program. Nothing for a unit that cannot have the fault, or is damaged.
std::optional<Header> read_header(Cursor& unit, bool wide, std::string_view strings) {
  if (unit.fixed<std::uint16_t>() != 5 || unit.byte() != sizeof(std::uint64_t)) return std::nullopt;
  unit.byte();  // The size of a segment selector.
  Cursor fields(unit.bytes(unit.offset(wide)));
  Header header;
  header.instruction_bytes = fields.byte();
  fields.bytes(2);  // Operations in an instruction, and whether a row starts as a statement.
  header.line_base = fields.fixed<std::int8_t>();
  header.line_range = fields.byte();
  header.first_special = fields.byte();
  header.operand_counts = fields.bytes(header.first_special - std::uint64_t{1});
  const std::vector<Entry> folders = read_entries(fields, wide, strings, UINT64_MAX);
  const std::vector<Entry> files = read_entries(fields, wide, strings, 2);
  if (fields.failed() || header.line_range == 0 || files.size() < 2 ||
      std::max(files[0].folder, files[1].folder) >= folders.size()) {
    return std::nullopt;
  }
  header.file0 = path_of(files[0], folders);
  header.file1 = path_of(files[1], folders);
  if (header.file0 == header.file1) return std::nullopt;
  return header;
}

struct Row {
  std::uint64_t address = 0;
  std::uint64_t line = 1;
  bool file_was_set = false;
  bool ends_sequence = false;
};

/// Runs `program` until it has made `row` the next row. False if there is none.
bool next_row(Cursor& program, const Header& header, Row& row) {
  if (row.ends_sequence) row = {};
  const auto advance = [&](std::uint64_t steps) {
    row.address += steps * header.instruction_bytes;
  };
  while (!program.empty()) {
    const std::uint8_t opcode = program.byte();
    if (opcode >= header.first_special) {
      const int special = opcode - header.first_special;
      advance(special / header.line_range);
      row.line += header.line_base + special % header.line_range;
      return true;
    }
    switch (opcode) {
      case kExtended: {
        Cursor operation(program.bytes(program.leb128()));
        const std::uint8_t extended = operation.byte();
        if (extended == kSetAddress) row.address = operation.fixed<std::uint64_t>();
        row.ends_sequence = extended == kEndSequence;
        if (row.ends_sequence) return true;
        break;
      }
      case kCopy:
        return true;
      case kAdvanceAddress:
        advance(program.leb128());
        break;
      case kAdvanceLine:
        row.line += program.leb128(/*is_signed=*/true);
        break;
      case kAddConstant:
        advance((255 - header.first_special) / header.line_range);
        break;
      case kAdvanceFixed:
        row.address += program.fixed<std::uint16_t>();
        break;
      case kSetFile:
        row.file_was_set = true;
        [[fallthrough]];
      default:
        for (auto left = static_cast<std::uint8_t>(header.operand_counts[opcode - 1]); left > 0;
             --left) {
          program.leb128();
        }
    }
  }
  return false;
}

void correct_unit(Cursor& program, const Header& header, const LinesByAddress& lines) {
  Row previous{.ends_sequence = true};
  bool discarded = false;  // The linker moves the rows of code that it dropped to address 0.
  for (Row row; next_row(program, header, row); previous = row) {
    if (previous.ends_sequence) discarded = row.address == 0;
    if (previous.ends_sequence || previous.file_was_set || discarded) continue;
    for (auto inside = lines.lower_bound(previous.address);
         inside != lines.end() && inside->first < row.address; ++inside) {
      SourceLine& named = *inside->second;
      if (named.line == previous.line && base_name(named.file) == base_name(header.file0)) {
        named.file = header.file1;
      }
    }
  }
}

}  // namespace

void correct_files(const ElfFile& module, const LinesByAddress& lines) {
  // Most of a large module is passed over, since only a unit that the tool named can be at fault.
  std::set<std::string, std::less<>> named;
  for (const auto& [address, line] : lines) named.emplace(base_name(line->file));

  const std::string_view strings = module.section(".debug_line_str");
  for (Cursor units(module.section(".debug_line")); !units.empty();) {
    const auto length = units.fixed<std::uint32_t>();
    const bool wide = length == UINT32_MAX;  // 64-bit DWARF.
    Cursor unit(units.bytes(wide ? units.fixed<std::uint64_t>() : length));
    const std::optional<Header> header = read_header(unit, wide, strings);
    if (header && named.contains(base_name(header->file0))) correct_unit(unit, *header, lines);
  }
}

}  // namespace strata::detail
