// The functions that the Sanitizer API calls before a kernel's accesses. Strata carries this file
// as text, and has NVRTC compile it for the GPU at hand, with the log's addresses as constants.
#include "checks/watch/access_check.h"

using namespace strata::detail;

namespace {

constexpr unsigned kReadFlag = 1;  // Sanitizer_DeviceMemoryFlags
constexpr unsigned kWriteFlag = 2;
constexpr unsigned kPrefetchFlag = 8;
constexpr unsigned kOnlyWritesFlag = 256;

struct Gpu {
  // A line that the check brought into the L1 cache could be stale when the kernel reads it.
  static Quad peek(DeviceWord address) {
    Quad quad;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quad.words[0]), "=r"(quad.words[1]), "=r"(quad.words[2]),
                   "=r"(quad.words[3])
                 : "l"(address));
    return quad;
  }
  static Quad load(DeviceWord address) {
    Quad quad;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quad.words[0]), "=r"(quad.words[1]), "=r"(quad.words[2]),
                   "=r"(quad.words[3])
                 : "l"(address));
    return quad;
  }

  static Sightings& sightings() { return *reinterpret_cast<Sightings*>(STRATA_SIGHTINGS); }
  static HitRing& ring() { return *reinterpret_cast<HitRing*>(STRATA_RING); }

  static DeviceWord read(const volatile DeviceWord& word) { return word; }
  static DeviceWord compare_and_swap(DeviceWord& word, DeviceWord expected, DeviceWord value) {
    return atomicCAS(&word, expected, value);
  }
  static void raise(DeviceWord& word, DeviceWord value) { atomicMax(&word, value); }
  static DeviceWord count(DeviceWord& word) { return atomicAdd(&word, 1); }

  static void place(Hit& hit) {
    hit.block[0] = blockIdx.x;
    hit.block[1] = blockIdx.y;
    hit.block[2] = blockIdx.z;
    hit.thread[0] = threadIdx.x;
    hit.thread[1] = threadIdx.y;
    hit.thread[2] = threadIdx.z;
  }

  // The second fence gets the record to the host before the access can fault.
  static void publish(Hit& to, Hit hit) {
    const DeviceWord number = hit.number;
    hit.number = 0;
    to = hit;
    __threadfence_system();
    *static_cast<volatile DeviceWord*>(&to.number) = number;
    __threadfence_system();
  }
};

using Check = AccessCheck<Gpu>;

__forceinline__ DeviceAccess access_of(DeviceWord launch, DeviceWord pc, DeviceWord address,
                                       unsigned bytes, unsigned flags, const unsigned* data) {
  return {launch, pc, address, bytes, (flags & kReadFlag) != 0, (flags & kWriteFlag) != 0, data};
}

__noinline__ int examine(DeviceWord launch, DeviceWord pc, DeviceWord address, unsigned bytes,
                         unsigned flags, const unsigned* data) {
  if ((flags & kOnlyWritesFlag) != 0) flags = kWriteFlag;
  Check::examine(access_of(launch, pc, address, bytes, flags, data));
  return 0;
}

__forceinline__ int check(DeviceWord launch, DeviceWord pc, DeviceWord address, unsigned bytes,
                          unsigned flags, const unsigned* data) {
  if (launch == kUnwatchedLaunch ||
      !Check::is_suspect(access_of(launch, pc, address, bytes, flags, data)))
    return 0;
  return examine(launch, pc, address, bytes, flags, data);
}

}  // namespace

// A patch has 24 registers. So each of these ends in its one call, and keeps nothing across it:
// whatever it spilled would cost every access.

extern "C" __attribute__((used)) __noinline__ int strata_check_access(
    DeviceWord launch, DeviceWord pc, DeviceWord address, unsigned bytes, unsigned flags,
    const unsigned* data) {
  return (flags & kPrefetchFlag) != 0 ? 0 : check(launch, pc, address, bytes, flags, data);
}

// For cp.async.
extern "C" __attribute__((used)) __noinline__ int strata_check_copy(DeviceWord launch,
                                                                    DeviceWord pc, DeviceWord from,
                                                                    unsigned /*to*/,
                                                                    unsigned bytes) {
  return from == 0 || bytes == 0 ? 0 : check(launch, pc, from, bytes, kReadFlag, nullptr);
}
