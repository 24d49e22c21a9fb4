// The format of suppressions, and what each condition matches.
#include "checks/report/suppressions.h"

#include "checks_fixture.h"

namespace checks_test {
namespace {

using namespace detail;

bool suppresses(std::string_view text) {
  const FindingReport report{
      .kind = "use after free",
      .access = KernelAccess{.source = {{{"Grid::operator[]", "/my src/lib/kernel.cu", 12}}}},
      .launches = {{"_ZN3lib5scaleIN3ops3MulEEEvPf"}},  // void lib::scale<ops::Mul>(float*)
      .allocated_at = SourceStack{{{.function = "Cache::grow", .module = "/lib/libcache.so.1"},
                                   {"main", "/my src/Größe.cc", 3},
                                   {"run", "/env/lib/python3.12/site-packages/torch/nn.py", 5}}}};
  return Suppressions(text, "rules").match(report).has_value();
}

TEST(Suppressions, EachConditionMatchesWhatAReportShows) {
  for (const char* rule : {"kind=use after free", "kind=Use-After-Free",
                           "kind=*free",          "file=kernel.cu",
                           "file=lib/kernel.cu",  "file=./lib/*.cu",
                           "file=lib/",           "file=/my src/lib/kernel.cu",
                           "file=kernel.cu:12",   "file=Größe.cc",
                           "file=libcache.so*",   "file=/lib/",
                           "file=torch/",         "file=/env/lib/",
                           "function=grow",       "function=Cache::*",
                           "function=main",       "function=Grid::operator[]",
                           "kernel=scale",        "kernel=lib::scale<Mul>",
                           "kernel=*ops::Mul*",   "kernel=_ZN3lib*"}) {
    EXPECT_TRUE(suppresses(rule)) << rule;
  }
  for (const char* rule :
       {"", "# kind=*", "kind=leak", "file=nel.cu", "file=kernel.cu:1", "file=/lib/kernel.cu",
        "file=lib/*.so.1", "file=lib/*.py", "function=row", "function=kernel.cu", "kernel=Mul",
        "kernel=main", "kind=*free function=shrink"}) {
    EXPECT_FALSE(suppresses(rule)) << rule;
  }
}

TEST(Suppressions, ARuleCanBeTypedInManyWays) {
  for (const char* start :
       {"kind=use after free file=", "KIND = use_after_free\tFile = ", "kind=*free,file=",
        "  kind=\"use after free\", file=", "kind='*'\xC2\xA0 file=", "\xEF\xBB\xBF file=",
        "kind=leak\r\n\r\nfile=", "# Old.\rfile="}) {
    for (const char* end : {"", " # Why.", " \r\n", ", function=main"}) {
      EXPECT_TRUE(suppresses(std::string(start) + "kernel.cu" + end)) << start << end;
      EXPECT_FALSE(suppresses(std::string(start) + "other.cu" + end)) << start << end;
    }
  }
}

TEST(Suppressions, AMistakeIsNamedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"leak:main", "expected kind=, file=, function= or kernel= at 'leak:main'"},
      {"kind=leak func=main", "expected kind=, file=, function= or kernel= at 'func=main'"},
      {"file=a.cu kernel:f", "expected kind=, file=, function= or kernel= at 'kernel:f'"},
      {"kind=leaks", "no finding is of the kind 'leaks'; the kinds are uninitialized read, "},
      {"file= kind=leak", "file= needs a value"},
      {"kernel= # Later.", "kernel= needs a value"},
      {"file=\"a b", "the quote in '\"a b' is not closed"},
      {"kind=leak kind=double free", "a finding has only one kind"},
      {std::string("k\0i\0", 4), "this is not UTF-8 text"}};
  for (const auto& [line, message] : mistakes) {
    try {
      suppresses("# First.\r\n\r\n" + line);
      ADD_FAILURE() << line;
    } catch (const Error& error) {
      EXPECT_MENTIONS(error.what(), "rules, line 3: " + message);
    }
  }
}

TEST(Suppressions, ALinkedProgramReadsTheVariableAndRunsOnIfTheFileIsBad) {
  const auto errors_with = [](const std::string& path) {
    const ProgramResult result =
        run_program({build_path("tests/checks/checks_subject")},
                    {"STRATA_BACKEND=sim", "STRATA_CHECK=1", "STRATA_SUPPRESSIONS=" + path});
    EXPECT_EQ(result.status, 0);
    return result.err;
  };
  EXPECT_EQ(errors_with(TempFile("kind=leak function=make_block file=subject.cc").path()), "");
  const std::string errors = errors_with(TempFile("kind=leak\noops").path());
  EXPECT_MENTIONS(line_with(errors, "STRATA_SUPPRESSIONS suppresses nothing"), "line 2: expected");
  EXPECT_MENTIONS(errors, "leak: 10 B");
  EXPECT_MENTIONS(errors_with("/no/such"), "cannot read /no/such: No such file");
  EXPECT_MENTIONS(errors_with("/"), "cannot read /: Is a directory");
}

}  // namespace
}  // namespace checks_test
