#include "sites/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/descriptor.h"
#include "sites/modules.h"

namespace strata::detail {
namespace {

template <typename Record>
std::optional<Record> record_at(std::string_view bytes, std::size_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, bytes.data() + offset, sizeof record);
  return record;
}

std::string_view map_file(const std::string& path) {
  // The path may come from a trace, and opening a device or a pipe could block or have effects.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto size = static_cast<std::size_t>(status.st_size);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return {};
  return {static_cast<const char*>(start), size};
}

}  // namespace

ElfFile::ElfFile(const std::string& path) : ElfFile(InMemory{map_file(path)}) {
  is_mapped_ = !bytes_.empty();
}

ElfFile::ElfFile(InMemory image) : bytes_(image.bytes) {
  const auto header = record_at<Elf64_Ehdr>(bytes_, 0);
  if (!header || !bytes_.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64) return;
  section_names_ = header->e_shstrndx;
  for (std::size_t i = 0; i < header->e_shnum; ++i) {
    const auto section = record_at<Elf64_Shdr>(bytes_, header->e_shoff + i * sizeof(Elf64_Shdr));
    if (!section) break;
    sections_.push_back(*section);
  }
}

ElfFile::~ElfFile() {
  if (is_mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string_view ElfFile::contents(const Elf64_Shdr& section) const {
  return bytes_.substr(std::min(section.sh_offset, bytes_.size()), section.sh_size);
}

std::string_view ElfFile::text_at(std::size_t table, std::size_t offset) const {
  if (table >= sections_.size()) return {};
  std::string_view text = contents(sections_[table]);
  text.remove_prefix(std::min(offset, text.size()));
  return text.substr(0, text.find('\0'));
}

std::string ElfFile::build_id() const {
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_NOTE) continue;
    if (std::string id = build_id_in(contents(section)); !id.empty()) return id;
  }
  return "";
}

std::string_view ElfFile::section(std::string_view name) const {
  for (const Elf64_Shdr& header : sections_) {
    if (header.sh_type == SHT_NOBITS || (header.sh_flags & SHF_COMPRESSED) != 0) continue;
    if (text_at(section_names_, header.sh_name) == name) return contents(header);
  }
  return {};
}

bool ElfFile::has_debug_info() const {
  return std::any_of(sections_.begin(), sections_.end(), [&](const Elf64_Shdr& section) {
    const std::string_view name = text_at(section_names_, section.sh_name);
    return name.ends_with("debug_line") || name == ".gnu_debuglink";
  });
}

std::vector<ElfFile::Function> ElfFile::functions() const {
  std::vector<Function> found;
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_SYMTAB) continue;
    for (std::size_t index = 0;
         const auto symbol = record_at<Elf64_Sym>(contents(section), index * sizeof(Elf64_Sym));
         ++index) {
      if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) continue;
      found.push_back(
          {std::string(text_at(section.sh_link, symbol->st_name)), index, symbol->st_other});
    }
  }
  return found;
}

std::vector<std::optional<ElfFile::Symbol>> ElfFile::functions_at(
    const std::vector<std::uint64_t>& addresses) const {
  std::vector<std::optional<Symbol>> found(addresses.size());
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
    const std::string_view table = contents(section);
    for (std::size_t offset = 0; const auto symbol = record_at<Elf64_Sym>(table, offset);
         offset += sizeof(Elf64_Sym)) {
      if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
      auto inside = std::lower_bound(addresses.begin(), addresses.end(), symbol->st_value);
      for (; inside != addresses.end() && *inside - symbol->st_value < symbol->st_size; ++inside) {
        found[inside - addresses.begin()] = {std::string(text_at(section.sh_link, symbol->st_name)),
                                             symbol->st_value};
      }
    }
  }
  return found;
}

}  // namespace strata::detail
