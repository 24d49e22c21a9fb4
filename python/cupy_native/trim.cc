// A trim of one place, which the C API lacks.
#include "strata/allocator.h"
#include "strata/strata.h"

/// `place` is a device or STRATA_PLACE_PINNED. Call it without the GIL.
extern "C" STRATA_API int strata_cupy_trim(int place) {
  using strata::Place;
  try {
    strata::Allocator::global().trim(place == STRATA_PLACE_PINNED ? Place::pinned()
                                                                  : Place::gpu(place));
    return cudaSuccess;
  } catch (const strata::Error& error) {
    return error.code();
  } catch (const std::exception&) {
    return cudaErrorUnknown;
  }
}
