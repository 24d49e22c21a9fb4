// The little that is read from a module's file without a tool: enough to name a function.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strata::detail {

/// A file that is missing, damaged or not ELF acts as one with no sections.
class ElfFile {
 public:
  struct Symbol {
    std::string name;  ///< Mangled.
    std::uint64_t address = 0;
  };

  struct Function {
    std::string name;         ///< Mangled.
    std::size_t symbol = 0;   ///< Its place in the table.
    unsigned char marks = 0;  ///< st_other.
  };
  /// The bytes must outlast the object.
  struct InMemory {
    std::string_view bytes;
  };

  explicit ElfFile(const std::string& path);
  explicit ElfFile(InMemory image);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  [[nodiscard]] std::string build_id() const;
  /// The bytes of the section called `name`. Empty if there is none, or if it is compressed.
  [[nodiscard]] std::string_view section(std::string_view name) const;
  /// Whether it has line numbers, or names a file that has them.
  [[nodiscard]] bool has_debug_info() const;
  /// The function that holds each of the sorted `addresses`. The nearest one is never a stand-in.
  [[nodiscard]] std::vector<std::optional<Symbol>> functions_at(
      const std::vector<std::uint64_t>& addresses) const;
  /// Those that the symbol table defines.
  [[nodiscard]] std::vector<Function> functions() const;

 private:
  [[nodiscard]] std::string_view contents(const Elf64_Shdr& section) const;
  [[nodiscard]] std::string_view text_at(std::size_t table, std::size_t offset) const;

  std::string_view bytes_;
  bool is_mapped_ = false;
  std::vector<Elf64_Shdr> sections_;
  std::size_t section_names_ = 0;
};

}  // namespace strata::detail
