// What dlsym and cuGetProcAddress answer under injection, and what the shim itself consists of.
#include <dlfcn.h>

#include <set>
#include <sstream>

#include "platform/cuda_driver.h"
#include "preload/injected.h"

namespace strata::detail {
namespace {

struct Intercepted {
  std::string symbol;
  int since;

  [[nodiscard]] std::string name() const { return symbol.substr(0, symbol.find('_')); }
  [[nodiscard]] bool per_thread() const { return symbol.find("_pt") != std::string::npos; }
};

std::vector<Intercepted> all_intercepted() {
#define STRATA_LIST(symbol, since, ...) {#symbol, since},
  return {{"cuGetProcAddress", 11030},
          {"cuGetProcAddress_v2", 12000},
          STRATA_INTERCEPTED_CALLS(STRATA_LIST)};
#undef STRATA_LIST
}

/// "libcuda.so.1:cuInit".
std::string identify(void* function) {
  Dl_info info{};
  if (function == nullptr || dladdr(function, &info) == 0) return "null";
  const std::string path = info.dli_fname;
  return path.substr(path.rfind('/') + 1) + ":" + (info.dli_sname ? info.dli_sname : "");
}

TEST(InjectedLookup, KnownSignaturesAreWrappedAndAllOthersPassThrough) {
  injected({}, [] {
    const auto resolve = CudaDriver::load();
    const auto drivers = reinterpret_cast<decltype(&cuGetProcAddress)>(resolve("cuGetProcAddress"));
    for (const Intercepted& intercepted : all_intercepted()) {
      const std::string name = intercepted.name();
      void* answer = nullptr;
      EXPECT_OK(cuGetProcAddress(name.c_str(), &answer, intercepted.since,
                                 intercepted.per_thread() ? 2 : 0));
      EXPECT_EQ(identify(answer), "libstrata_preload.so:" + intercepted.symbol);

      for (const int version :
           {1000, intercepted.since - 1, intercepted.since, 13000, kFutureVersion}) {
        for (const std::uint64_t flags : {0, 1, 2}) {
          void* plain = nullptr;
          EXPECT_OK(drivers(name.c_str(), &plain, version, flags));
          EXPECT_OK(cuGetProcAddress_v2(name.c_str(), &answer, version, flags, nullptr));
          // The stand-in exports just the signatures that Strata knows.
          const std::string symbol = identify(plain).substr(sizeof "libcuda.so.1");
          EXPECT_EQ(identify(answer),
                    symbol.empty() ? identify(plain) : "libstrata_preload.so:" + symbol)
              << name << " at " << version << " with flags " << flags;
        }
      }
    }
  });
}

TEST(InjectedLookup, OtherNamesGetTheDriversAnswers) {
  injected({}, [] {
    void* answer = nullptr;
    int outcome = 0;
    for (const char* name : {"", "cuMemAllocate", "cuMem"}) {
      EXPECT_OK(cuGetProcAddress_v2(name, &answer, 13000, 0, &outcome));
      EXPECT_EQ(answer, nullptr);
      EXPECT_EQ(outcome, 1);
    }
    EXPECT_OK(cuGetProcAddress("cuInit", &answer, 13000, 0));
    EXPECT_EQ(identify(answer), "libcuda.so.1:cuInit");

    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    EXPECT_EQ(identify(dlsym(driver, "cuInit")), "libcuda.so.1:cuInit");
    for (const Intercepted& intercepted : all_intercepted()) {
      EXPECT_EQ(identify(dlsym(driver, intercepted.symbol.c_str())),
                "libstrata_preload.so:" + intercepted.symbol);
    }
  });
}

TEST(InjectedLookup, AProgramWithNoDriverSeesWhatItWouldWithoutTheHook) {
  const std::string program = build_path("tests/preload/look_ups");
  const ProgramResult plain = run_program({program});
  EXPECT_EQ(plain.out,
            "linked: first second third\n"
            "chain: first second third\n"
            "chain: first second third\n"
            "cuserid: found\n"
            "cuMemAlloc_v2: missing, with an error\n"
            "cuGetProcAddress_v2: missing, with an error\n"
            "cuMemAlloc_v2 in another library: apart\n"
            "libstrata: not loaded\n");
  const ProgramResult intercepted =
      run_program({program}, {"LD_PRELOAD=" + build_path("libstrata_preload.so"), "STRATA_STATS=1",
                              "ASAN_OPTIONS=verify_asan_link_order=0"});
  EXPECT_EQ(intercepted.out, plain.out);
  EXPECT_EQ(intercepted.err, "");
}

TEST(InjectionLibrary, ExportsOnlyItsHooksAndNeedsOnlyLibc) {
  const std::string library = build_path("libstrata_preload.so");
  std::set<std::string> expected{"dlsym"};
  for (const Intercepted& intercepted : all_intercepted()) expected.insert(intercepted.symbol);
  std::set<std::string> exported;
  std::istringstream symbols(run_program({"nm", "-D", "--defined-only", library}).out);
  for (std::string address, kind, name; symbols >> address >> kind >> name;) exported.insert(name);
  EXPECT_EQ(exported, expected);

  std::set<std::string> needed;
  std::istringstream headers(run_program({"objdump", "-p", library}).out);
  for (std::string word; headers >> word;) {
    if (word == "NEEDED" && headers >> word && word != "libdl.so.2") needed.insert(word);
  }
  EXPECT_EQ(needed, std::set<std::string>{"libc.so.6"});
}

}  // namespace
}  // namespace strata::detail
