// Hands Google Benchmark a case that runs once.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

namespace strata::bench {

/// A case bounds its own samples by time, since contenders differ by orders of magnitude.
inline void register_case([[maybe_unused]] const std::string& name,
                          [[maybe_unused]] const std::function<void(benchmark::State&)>& body) {
#ifndef __clang_analyzer__  // It reports a leak in benchmark.h, whose registry owns the object.
  benchmark::RegisterBenchmark(name.c_str(), body)->Iterations(1)->UseManualTime();
#endif
}

}  // namespace strata::bench
