// The fixture of the TensorHeap's tests, which plays the framework.
#pragma once

#include <algorithm>

#include "strata/detail/tensor_heap.h"
#include "support/allocator_fixture.h"

namespace strata::test {

using detail::PoolName;
using detail::PoolTrait;
using detail::TensorInfo;
using detail::TensorSegment;
using detail::TensorStream;

inline constexpr TensorStream kDefaultStream{nullptr, 0, true};
inline constexpr PoolName kPool{0, 1};

class TensorTest : public AllocatorTest, protected detail::Framework {
 protected:
  void TearDown() override {
    if (heap_ != nullptr) rig().drain();
    heap_ = nullptr;
    current = kDefaultStream;
    AllocatorTest::TearDown();
  }

  detail::TensorHeap& heap() {
    if (heap_ == nullptr) heap_ = detail::make_tensor_heap(allocator(), *this);
    return *heap_;
  }
  TensorStream own_stream() { return {rig().create_stream(), 0, true}; }
  TensorStream external_stream() { return {rig().create_stream(), 0, false}; }
  static StreamHandle handle_of(TensorStream stream) {
    return stream.handle != nullptr ? stream.handle : legacy_stream();
  }

  /// Frees with `stream` current.
  void free_on(TensorStream stream, void* tensor) {
    current = stream;
    EXPECT_TRUE(heap().deallocate(tensor));
  }
  void divert_all(Place place = kGpu, PoolName pool = kPool) {
    heap().begin_diverting(place, pool, [](StreamHandle) { return true; });
  }
  /// Captures `body` into a pool, as PyTorch does.
  GraphId capture(TensorStream stream, const std::function<void()>& body, PoolName pool = kPool) {
    heap().expect_capture(stream);
    current = stream;
    for (const Place place : {kGpu, Place::pinned()}) divert_all(place, pool);
    rig().begin_capture(stream.handle, CaptureMode::kGlobal);
    body();
    const GraphId graph = rig().end_capture(stream.handle);
    for (const Place place : {kGpu, Place::pinned()}) heap().end_diverting(place, pool);
    return graph;
  }

  /// The segments are disjoint and make up what is reserved, and each tensor lies in one.
  void expect_figures_add_up(Place place = kGpu) {
    const std::vector<TensorSegment> segments = heap().segments(place, {});
    std::size_t total = 0;
    std::uintptr_t end = 0;
    for (const TensorSegment& segment : segments) {
      EXPECT_GE(segment.address, std::exchange(end, segment.address + segment.bytes));
      total += segment.bytes;
    }
    const detail::TensorStats figures = heap().stats(place);
    const auto& reserved = figures.reserved_bytes;
    EXPECT_EQ(total, reserved[0].current);
    EXPECT_EQ(reserved[0].current, reserved[1].current + reserved[2].current);
    for (const int size : {0, 1, 2}) {
      EXPECT_GE(reserved[size].current, figures.padded_bytes[size].current);
      EXPECT_GE(reserved[size].peak, figures.padded_bytes[size].peak);
    }
    for (const TensorInfo& tensor : heap().tensors(place, {})) {
      EXPECT_TRUE(std::ranges::any_of(segments, [&](const TensorSegment& segment) {
        return segment.pool == tensor.pool && segment.address <= address_of(tensor.address) &&
               address_of(tensor.address) + tensor.bytes <= segment.address + segment.bytes;
      }));
    }
  }

  std::optional<TensorStream> current_stream(int /*device*/) override { return current; }
  bool reuses_within_captures() override { return reuses; }
  bool free_spare_tensors() override {
    return spare != nullptr && heap().deallocate(std::exchange(spare, nullptr));
  }
  void pool_has_grown(const TensorSegment& added) override { announced += added.bytes; }
  void pool_will_shrink(const TensorSegment& leaving) override { announced -= leaving.bytes; }

  static inline thread_local TensorStream current = kDefaultStream;
  bool reuses = false;
  void* spare = nullptr;
  std::atomic<std::size_t> announced{0};

 private:
  std::unique_ptr<detail::TensorHeap> heap_;
};

/// Over virtual memory and over segments.
inline std::vector<Variant> tensor_variants() {
  return {{.name = "pages"}, {.name = "segments", .segments = true}};
}

}  // namespace strata::test
