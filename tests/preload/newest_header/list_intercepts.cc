// Prints the newest driver that the intercepts were checked against, and then each one's symbol and
// the CUDA version of its signature.
#include <cstdio>

#include "preload/intercepted_calls.h"

int main() {
  std::printf("%d\n", strata::detail::preload::kNewestCheckedDriver);
#define STRATA_PRINT(symbol, since, ...) std::printf("%s %d\n", #symbol, since);
  STRATA_INTERCEPTED_CALLS(STRATA_PRINT)
#undef STRATA_PRINT
}
