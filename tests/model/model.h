// A correct program that does random things, and a shadow of what the allocator owes it.
//
// The simulator runs its kernels late and out of order, and reports any two that race. So memory
// that changes hands too early fails the test whichever order the seed picks.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "model/promise.h"
#include "support/allocator_fixture.h"

namespace strata::test {

/// The calls that acquire something or queue work. A release that fails can only leak.
inline constexpr CallSet kFallible = {
    Call::kAllocateDevice,    Call::kAllocatePinned,  Call::kReserveAddresses,   Call::kCreatePages,
    Call::kMapPages,          Call::kGrantAccess,     Call::kCreateStream,       Call::kCreateEvent,
    Call::kRecordEvent,       Call::kWaitForEvent,    Call::kRecordContextEvent, Call::kFillAsync,
    Call::kCallWhenGraphDies, Call::kNodeDependencies};

/// Runs a call that a full device, or a failure that `calls` injects, may refuse. Any other error
/// fails the test. On a GPU `calls` is null.
template <typename Body>
bool succeeds(const detail::CallMonitor* calls, const Body& body,
              std::atomic<std::uint64_t>* refusals = nullptr) {
  const auto injected = [&] { return calls != nullptr ? calls->failures_injected() : 0; };
  const std::uint64_t before = injected();
  try {
    body();
    return true;
  } catch (const OutOfMemory&) {
    if (refusals != nullptr) ++*refusals;
  } catch (const Error& error) {
    EXPECT_GT(injected(), before) << "an error with no cause: " << error.what();
  }
  return false;
}

class Model {
 public:
  /// The bytes of `script` make the choices for as long as they last, which lets a fuzzer steer.
  Model(Allocator& allocator, Rig& rig, detail::SimDriver& sim, std::uint64_t seed,
        std::string_view script = {});

  [[nodiscard]] bool has_script_left() const { return !script_.empty(); }

  /// Large blocks let streams overlap in the heap, and be stitched.
  void favour_large_blocks(bool favour) { large_blocks_ = favour; }

  /// Some of those are then of the size that gets huge handles.
  void add_huge_blocks(bool add) { huge_blocks_ = add; }

  /// Makes no graph, and gets no pinned memory on a stream. Otherwise the guarantees are checked
  /// only until the first call that they do not cover.
  void stay_within_guarantees() { stays_within_guarantees_ = true; }

  /// One random action, followed by the checks.
  void step();
  /// Frees everything, and checks that it all goes back to the device.
  void finish();

  /// What the run reached, so that a test can tell that it was not idle.
  struct Coverage {
    int allocations = 0;
    int refusals = 0;
    int graph_launches = 0;
    int extensions = 0;        ///< Growable blocks that started where another ends.
    int promises_checked = 0;  ///< Refusals and trims that were held against the guarantees.
    int early_reuses = 0;      ///< Allocations that took memory which queued work still used.
  };
  [[nodiscard]] const Coverage& coverage() const { return coverage_; }

 private:
  struct Block {
    void* pointer;
    std::size_t bytes;
    Place place;
    std::uint32_t seed;
    std::size_t lane;  ///< Its latest use is ordered on this lane, apart from recorded ones.
  };
  struct Graph {
    GraphId id;
    std::vector<Range> ranges;
  };

  std::size_t below(std::size_t bound);
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  std::size_t any_lane() { return below(lanes_.size()); }
  std::size_t any_created_lane();
  std::size_t any_size(Place place);

  void open_lane(Lane& lane);
  std::optional<Block> try_allocate(Place place, std::size_t lane, StreamRef stream,
                                    const Attributes& attributes);
  void admit(const Block& block, std::size_t alignment);
  Block take_block();
  void free_block(const Block& block, StreamRef stream);

  void allocate_or_free();
  void allocate();
  void grow_arena();
  void deallocate();
  void free_under_guest(const Block& block);
  void hand_over();
  void use_elsewhere();
  void replace_lane();
  void capture();
  void capture_temporaries(std::size_t lane, Graph& graph);
  void launch_or_destroy_graph();
  void trim();
  /// Null where the guarantees do not apply.
  const Promise* promise_to_check(Place place);
  Promise& promise_of(Place place) { return place == kGpu ? gpu_promise_ : pinned_promise_; }
  void check_totals();
  void check_held_ranges(Place place);

  Allocator& allocator_;
  Rig& rig_;
  detail::SimDriver& sim_;
  const bool uncached_;
  bool large_blocks_ = false;
  bool huge_blocks_ = false;
  bool stays_within_guarantees_ = false;
  bool has_pinned_on_stream_ = false;
  bool has_captured_ = false;
  Promise gpu_promise_;
  Promise pinned_promise_;
  std::mt19937_64 random_;
  std::string_view script_;
  std::deque<Lane> lanes_;
  std::vector<Block> blocks_;
  std::map<detail::Address, Range> taken_;   ///< Every live block.
  std::array<const void*, 2> arena_ends_{};  ///< Their blocks may have been freed since.
  std::vector<Graph> graphs_;
  Coverage coverage_;
};

}  // namespace strata::test
