// Finding an address's module, against what the loader itself lists.
#include "sites/modules.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>

#include <filesystem>
#include <span>
#include <vector>

#include "sites/elf_file.h"

namespace strata::detail {
namespace {

std::vector<dl_phdr_info> loaded_modules() {
  std::vector<dl_phdr_info> modules;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
        static_cast<std::vector<dl_phdr_info>*>(data)->push_back(*module);
        return 0;
      },
      &modules);
  return modules;
}

void expect_module_at(Address address, const dl_phdr_info& listed, Range segment) {
  const std::string file = *listed.dlpi_name != '\0' ? listed.dlpi_name : "/proc/self/exe";
  SCOPED_TRACE(file);
  const Module found = module_at(address).value_or(Module{});
  EXPECT_EQ(found.bias, listed.dlpi_addr);
  EXPECT_EQ(found.segment.address, segment.address);
  EXPECT_EQ(found.segment.bytes, segment.bytes);
  if (!std::filesystem::exists(file)) return;  // The kernel's own has none.
  EXPECT_EQ(found.path, std::filesystem::canonical(file));
  EXPECT_EQ(found.build_id, ElfFile(file).build_id());
}

TEST(Modules, BothEndsOfAllLoadedCodeAreFound) {
  std::size_t segments = 0;
  for (const dl_phdr_info& listed : loaded_modules()) {
    for (const Elf64_Phdr& header : std::span(listed.dlpi_phdr, listed.dlpi_phnum)) {
      if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
      const Range segment{listed.dlpi_addr + header.p_vaddr, header.p_memsz};
      expect_module_at(segment.address, listed, segment);
      expect_module_at(segment.end() - 1, listed, segment);
      ++segments;
    }
  }
  EXPECT_GE(segments, 3) << "this program, the C library and the loader";
}

TEST(Modules, TheProgramsLoaderErrorIsKept) {
  for (const dl_phdr_info& listed : loaded_modules()) {
    ASSERT_EQ(dlopen("libstrata-absent.so", RTLD_NOW), nullptr);
    EXPECT_TRUE(module_at(address_of(listed.dlpi_phdr))) << listed.dlpi_name;
    const char* message = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
    ASSERT_NE(message, nullptr) << listed.dlpi_name;
    EXPECT_TRUE(std::string_view(message).starts_with("libstrata-absent.so")) << message;
  }
}

TEST(Modules, OtherMemoryIsInNone) {
  int on_the_stack = 0;
  EXPECT_FALSE(module_at(address_of(&on_the_stack)));
  EXPECT_FALSE(module_at(0));
}

}  // namespace
}  // namespace strata::detail
