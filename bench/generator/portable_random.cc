#include "bench/generator/portable_random.h"

#include <cmath>
#include <numbers>

namespace strata::bench {
namespace {

// These use only operations whose results IEEE 754 fixes to the bit.

constexpr int kSeriesTerms = 20;  // Enough for a double, over the ranges that both reduce to.

double portable_exp(double power) {
  const double doublings = std::floor(power / std::numbers::ln2);
  const double rest = power - doublings * std::numbers::ln2;
  double sum = 1;
  for (int term = kSeriesTerms; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, static_cast<int>(doublings));
}

// log(x) = 2 atanh((x - 1) / (x + 1)).
double portable_log(double value) {
  int doublings = 0;
  const double fraction = std::frexp(value, &doublings);
  const double ratio = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int term = kSeriesTerms; term >= 0; --term) sum = 1.0 / (2 * term + 1) + sum * ratio * ratio;
  return 2 * ratio * sum + doublings * std::numbers::ln2;
}

}  // namespace

double PortableRandom::uniform(double least, double most) {
  const double fraction = static_cast<double>(engine_() >> 11) * 0x1p-53;  // A double's 53 bits.
  return least + (most - least) * fraction;
}

double PortableRandom::log_uniform(double least, double most) {
  return portable_exp(uniform(portable_log(least), portable_log(most)));
}

// Marsaglia's polar method, which needs no sine.
double PortableRandom::log_normal(double mean, double deviation) {
  while (true) {
    const double x = uniform(-1, 1);
    const double y = uniform(-1, 1);
    const double square = x * x + y * y;
    if (square > 0 && square < 1) {
      return portable_exp(mean + deviation * x * std::sqrt(-2 * portable_log(square) / square));
    }
  }
}

}  // namespace strata::bench
