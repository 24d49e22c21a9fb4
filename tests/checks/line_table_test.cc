// The file of a line, where binutils' addr2line is the only tool.
#include "sites/line_table.h"

#include <dlfcn.h>

#include "checks_fixture.h"

namespace checks_test {
namespace {

using detail::SourceLine;

std::string library() { return detail::build_path("tests/checks/libchecks_first_file.so"); }

std::uint64_t offset_of(const char* function) {
  const void* start = dlsym(dlopen(library().c_str(), RTLD_NOW), function);
  Dl_info module{};
  EXPECT_NE(dladdr(start, &module), 0) << function;
  return address_of(start) - address_of(module.dli_fbase);
}

/// The file after correction, had the tool given `line` for the start of in_first_file().
std::string corrected(const std::string& module, SourceLine line = {"", "first_file.cc", 40}) {
  detail::correct_files(detail::ElfFile(module), {{offset_of("in_first_file"), &line}});
  return line.file;
}

TEST(LineTable, BinutilsAloneNamesTheRightFile) {
  detail::in_fresh_process([] {
    const TempFolder tools;
    const ProgramResult linked =
        run_program({"sh", "-c", R"sh(ln -s "$(command -v addr2line)" "$0")sh", tools.path()});
    ASSERT_EQ(linked.status, 0) << linked.err;
    const std::string path = getenv("PATH");
    setenv("PATH", tools.path().c_str(), 1);
    const auto calls = detail::source_lines(
        library(), std::array{offset_of("in_input_file"), offset_of("in_first_file")});
    setenv("PATH", path.c_str(), 1);

    EXPECT_TRUE(calls.at(0).at(0).file.ends_with("/first_file.cc")) << calls[0][0].file;
    EXPECT_EQ(calls[0][0].line, 70U);
    EXPECT_TRUE(calls.at(1).at(0).file.ends_with("/users/solve.cu")) << calls[1][0].file;
    EXPECT_TRUE(calls[1][0].file.starts_with('/')) << calls[1][0].file;
    EXPECT_EQ(calls[1][0].line, 40U);
  });
}

TEST(LineTable, AnAnswerThatTheFaultDoesNotExplainIsKept) {
  EXPECT_MENTIONS(corrected(library()), "/users/solve.cu");
  EXPECT_EQ(corrected(library(), {"", "first_file.cc", 41}), "first_file.cc");
  EXPECT_EQ(corrected(library(), {"", "other.cc", 40}), "other.cc");
}

TEST(LineTable, DamageToAnyByteIsSurvived) {
  const std::string whole = detail::read_file(library());
  const std::string table(detail::ElfFile(library()).section(".debug_line"));
  ASSERT_FALSE(table.empty());
  const std::size_t start = whole.find(table);
  const auto with_byte = [&](std::size_t position, char value) {
    std::string damaged = whole;
    damaged.at(start + position) = value;
    return corrected(detail::TempFile(damaged).path());
  };
  for (std::size_t position = 0; position < table.size(); ++position) {
    for (const char value : {'\0', '\x7F', '\xFF'}) EXPECT_NE(with_byte(position, value), "");
  }
  EXPECT_EQ(with_byte(3, '\x7F'), "first_file.cc") << "a length beyond the section";
  EXPECT_EQ(with_byte(4, 6), "first_file.cc") << "an unknown version";
  EXPECT_EQ(with_byte(16, 0), "first_file.cc") << "a line range of 0, which is a divisor";
}

}  // namespace
}  // namespace checks_test
