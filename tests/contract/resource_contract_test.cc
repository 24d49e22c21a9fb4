// What every layer, and every place of the facade, promises alike.
#include <algorithm>
#include <random>

#include "support/layer_fixture.h"

namespace strata::test {
namespace {

/// Presents one of the facade's places as a layer.
class PlaceResource final : public Resource {
 public:
  PlaceResource(Allocator& allocator, Place place) : allocator_(allocator), place_(place) {}
  std::size_t trim() override { return allocator_.trim(place_); }

 private:
  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    return allocator_.allocate(place_, bytes, stream, {.alignment = alignment});
  }
  void do_deallocate(void* pointer, StreamRef stream) override {
    allocator_.deallocate(pointer, stream);
  }

  Allocator& allocator_;
  Place place_;
};

struct Subject {
  const char* name;
  Place place;
  Layer (*make)();  ///< Null for the facade.
  bool pools = true;
  bool stream_safe = false;
  bool no_stream = false;
};

const std::vector<Subject>& subjects() {
  constexpr Place kCpu = Place::cpu();
  constexpr Place kPinned = Place::pinned();
  static const std::vector<Subject> all = {
      {"cpu_memory", kCpu, [] { return cpu_memory(); }, false},
      {"pinned_memory", kPinned, [] { return pinned_memory(); }, false},
      {"device_memory", kGpu, [] { return device_memory(0); }, false},
      {"virtual_memory", kGpu, [] { return virtual_memory(0); }, false},
      {"best_fit_cpu", kCpu, [] { return best_fit(cpu_memory()); }},
      {"best_fit_device", kGpu, [] { return best_fit(device_memory(0), 8 * kMiB); }},
      {"best_fit_virtual", kGpu, [] { return best_fit(virtual_memory(0)); }},
      {"best_fit_twice", kCpu, [] { return best_fit(best_fit(cpu_memory(), 32 * kMiB)); }},
      {"stream_safe_device", kGpu, [] { return stream_safe(device_memory(0), 0); }, true, true},
      {"stream_safe_virtual", kGpu, [] { return stream_safe(virtual_memory(0), 0); }, true, true},
      {"pinned_pool", kPinned, [] { return pinned_pool(pinned_memory(), kGiB); }, true, true},
      {"retry", kGpu,
       [] { return retry(stream_safe(virtual_memory(0), 0), std::chrono::milliseconds(1)); }, true,
       true},
      {"with_hooks", kGpu,
       [] { return with_hooks(stream_safe(device_memory(0), 0), kGpu, filling_with(0xAB)); }, true,
       true},
      {"facade_cpu", kCpu, nullptr},
      {"facade_pinned", kPinned, nullptr, true, true},
      {"facade_gpu", kGpu, nullptr, true, true},
      {"facade_gpu_no_stream", kGpu, nullptr, true, false, true},
  };
  return all;
}

std::vector<Variant> variants_where(bool (*wanted)(const Subject&)) {
  std::vector<Variant> variants;
  int index = 0;
  for (const Subject& subject : subjects()) {
    if (wanted(subject)) variants.push_back({.name = subject.name, .subject = index});
    if (wanted(subject) && subject.make == nullptr && subject.stream_safe) {
      variants.push_back(
          {.name = subject.place == kGpu ? "facade_gpu_registered" : "facade_pinned_registered",
           .registered = true,
           .subject = index});
    }
    ++index;
  }
  return variants;
}

class Contract : public LayerTest {
 protected:
  void SetUp() override {
    LayerTest::SetUp();
    if (IsSkipped()) return;
    lane_ = &new_lane();
    resource_ = subject().make != nullptr
                    ? subject().make()
                    : std::make_unique<PlaceResource>(allocator(), subject().place);
  }
  void TearDown() override {
    if (resource_ != nullptr) rig().drain();
    resource_.reset();
    LayerTest::TearDown();
  }

  static const Subject& subject() {
    return subjects()[static_cast<std::size_t>(GetParam().subject)];
  }
  Resource& resource() { return *resource_; }
  [[nodiscard]] const Lane& lane() const { return *lane_; }
  [[nodiscard]] StreamRef stream() const {
    return subject().no_stream ? StreamRef() : StreamRef(lane());
  }

  void* take(std::size_t bytes, std::size_t alignment = kMinAlignment) {
    return resource().allocate(bytes, stream(), alignment);
  }
  void give(void* pointer) { resource().deallocate(pointer, stream()); }

  /// Writes a pattern, or checks it, on whichever side can reach the memory.
  void mark(void* block, std::size_t bytes, std::uint32_t seed) {
    if (subject().place == Place::cpu()) {
      *static_cast<std::uint8_t*>(block) = pattern_byte(seed, 0);
      *static_cast<std::uint8_t*>(advance(block, bytes - 1)) = pattern_byte(seed, bytes - 1);
    } else {
      rig().write(lane(), block, bytes, seed);
    }
  }
  void check_mark(void* block, std::size_t bytes, std::uint32_t seed) {
    if (subject().place == Place::cpu()) {
      EXPECT_EQ(*static_cast<std::uint8_t*>(block), pattern_byte(seed, 0));
      EXPECT_EQ(*static_cast<std::uint8_t*>(advance(block, bytes - 1)),
                pattern_byte(seed, bytes - 1));
    } else {
      rig().verify(lane(), block, bytes, seed);
      rig().sync(lane());
    }
  }

  /// Allocates and frees at random, checking alignment, overlap and contents.
  void churn(std::uint32_t seed, int steps) {
    struct Live {
      Range range;
      std::uint32_t seed;
    };
    std::mt19937 random(seed);
    std::vector<Live> live;
    for (int step = 0; step < steps || !live.empty(); ++step) {
      if (step >= steps || live.size() > random() % 24) {
        std::swap(live[random() % live.size()], live.back());
        void* block = detail::pointer_to(live.back().range.address);
        check_mark(block, live.back().range.bytes, live.back().seed);
        give(block);
        live.pop_back();
        continue;
      }
      const std::size_t bytes = 1 + random() % (std::size_t{8} << random() % 20);
      const Live next{range_of(take(bytes), bytes), static_cast<std::uint32_t>(random())};
      EXPECT_EQ(next.range.address % kMinAlignment, 0U);
      for (const Live& other : live) ASSERT_FALSE(overlap(other.range, next.range));
      mark(detail::pointer_to(next.range.address), bytes, next.seed);
      live.push_back(next);
    }
  }

 private:
  const Lane* lane_ = nullptr;
  Layer resource_;
};
STRATA_ON_SIM_AND_GPU(Contract, variants_where([](const Subject&) { return true; }));

TEST_P(Contract, ZeroBytesAndNullAreHarmless) {
  EXPECT_EQ(take(0), nullptr);
  EXPECT_NO_THROW(give(nullptr));
}

TEST_P(Contract, OddSizesStayAlignedDistinctAndIntact) { churn(1, subject().pools ? 400 : 60); }

TEST_P(Contract, LargerAlignmentsAreHonoured) {
  for (std::size_t alignment = 1; alignment <= 16 * kMiB; alignment *= 8) {
    void* spacer = take(300);
    void* block = take(1001, alignment);
    EXPECT_EQ(address_of(block) % std::max(alignment, kMinAlignment), 0U) << alignment;
    mark(block, 1001, 1);
    check_mark(block, 1001, 1);
    give(spacer);
    give(block);
  }
  EXPECT_MENTIONS(error_of([&] { take(kKiB, 768); }), "power of two");
}

TEST_P(Contract, HugeRequestsFailCleanly) {
  void* before = take(kKiB);
  for (const std::size_t bytes :
       {SIZE_MAX, SIZE_MAX - 255, SIZE_MAX - 2 * kMiB, SIZE_MAX / 2 + 1}) {
    EXPECT_THROW(take(bytes), OutOfMemory) << bytes;
  }
  EXPECT_THROW(take(kKiB, SIZE_MAX / 2 + 1), Error);
  void* after = take(kKiB);
  EXPECT_FALSE(overlap(range_of(before, kKiB), range_of(after, kKiB)));
  give(before);
  give(after);
}

TEST_P(Contract, BadFreesAreErrorsThatHarmNothing) {
  int local = 0;
  void* block = take(4 * kKiB);
  EXPECT_THROW(give(&local), Error);
  EXPECT_THROW(give(advance(block, 256)), Error);
  give(block);
  EXPECT_THROW(give(block), Error);
  churn(2, 20);
}

TEST_P(Contract, TrimKeepsLiveBlocksAndThenReturnsEverything) {
  void* kept = take(3 * kMiB);
  mark(kept, 3 * kMiB, 1);
  give(take(40 * kMiB));
  resource().trim();
  check_mark(kept, 3 * kMiB, 1);
  give(kept);
  EXPECT_EQ(resource().trim() >= 3 * kMiB, subject().pools);
  EXPECT_EQ(resource().trim(), 0U);
  if (on_sim()) {
    EXPECT_EQ(sim().device_bytes_in_use(0) + sim().pinned_bytes_in_use(), 0U);
  }
}

TEST_P(Contract, ThreadsMayShareIt) {
  run_on_threads(
      4, [&](int index) { churn(static_cast<std::uint32_t>(index), subject().pools ? 150 : 20); });
}

using PoolContract = Contract;
STRATA_ON_SIM_AND_GPU(PoolContract, variants_where([](const Subject& s) { return s.pools; }));

TEST_P(PoolContract, SplitsAndCoalesces) {
  void* low = take(kMiB);
  give(take(kMiB));
  give(low);
  rig().drain();
  std::vector<void*> pieces(6);
  for (void*& piece : pieces) {
    piece = take(320 * kKiB);
    EXPECT_TRUE(range_of(low, 2 * kMiB).contains(address_of(piece)));
  }
  for (const std::size_t index : {0U, 2U, 4U, 1U, 5U, 3U}) give(pieces[index]);
  rig().drain();
  EXPECT_EQ(take(kMiB), low);
}

TEST_P(PoolContract, TakesTheSmallestHoleThatFits) {
  give(take(44 * kMiB));
  rig().drain();
  std::vector<void*> holes;
  for (const std::size_t bytes : {12 * kMiB, 6 * kMiB, 8 * kMiB}) {
    holes.push_back(take(bytes));
    take(6 * kMiB);
  }
  for (void* hole : holes) give(hole);
  rig().drain();
  EXPECT_TRUE(range_of(holes[2], 8 * kMiB).contains(address_of(take(6 * kMiB + 1))));
}

using StreamContract = Contract;
STRATA_ON_SIM_AND_GPU(StreamContract,
                      variants_where([](const Subject& s) { return s.stream_safe; }));

TEST_P(StreamContract, BusyMemoryServesOnlyItsOwnStreamAndOnlyOnTheDevice) {
  const Lane& other = new_lane();
  for (const std::size_t bytes : kSmallAndLarge) {
    void* old = take(bytes);
    rig().hold(lane());
    rig().write(lane(), old, bytes, 1);
    give(old);

    void* elsewhere = resource().allocate(bytes, other);
    EXPECT_FALSE(overlap(range_of(old, bytes), range_of(elsewhere, bytes)));
    EXPECT_EQ(take(bytes) == old, subject().place == kGpu);
    rig().drain();
  }
}

TEST_P(StreamContract, FinishedMemoryServesAnotherStream) {
  void* old = take(16 * kMiB);
  rig().write(lane(), old, 16 * kMiB, 1);
  give(old);
  rig().drain();
  EXPECT_EQ(resource().allocate(16 * kMiB, new_lane()), old);
}

}  // namespace
}  // namespace strata::test
