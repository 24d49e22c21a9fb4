// Random numbers that are the same everywhere. The standard fixes an engine's output, but leaves
// its distributions, and the last bit of exp() and log(), to each library.
#pragma once

#include <cstdint>
#include <random>

namespace strata::bench {

/// Draw once in an expression: the order of two draws there would be up to the compiler.
class PortableRandom {
 public:
  explicit PortableRandom(std::uint64_t seed) : engine_(seed) {}

  /// From 0 to `count` - 1. The bias is `count` in 2^64.
  std::uint64_t below(std::uint64_t count) { return engine_() % count; }
  /// Both ends included.
  std::uint64_t between(std::uint64_t least, std::uint64_t most) {
    return least + below(most - least + 1);
  }

  double uniform(double least, double most);
  double log_uniform(double least, double most);
  /// Its logarithm is normal, with this mean and standard deviation.
  double log_normal(double mean, double deviation);

 private:
  std::mt19937_64 engine_;
};

}  // namespace strata::bench
