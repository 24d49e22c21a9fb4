// A correct program that does random things, and a shadow of what the allocator owes it.
//
// The simulator runs its kernels late and out of order, and reports any two that race. So memory
// that changes hands too early fails the test whichever order the seed picks.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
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
    Call::kAllocateDevice,    Call::kAllocatePinned,     Call::kReserveAddresses,
    Call::kCreatePages,       Call::kMapPages,           Call::kGrantAccess,
    Call::kCreateStream,      Call::kCreateEvent,        Call::kRecordEvent,
    Call::kWaitForEvent,      Call::kRecordContextEvent, Call::kFillAsync,
    Call::kCallWhenGraphDies, Call::kNodeDependencies,   Call::kCreateHostPages};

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

  /// Most GPU blocks then get a tag, and the tags sleep and wake.
  void use_tags() { uses_tags_ = true; }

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
    int blocks_woken = 0;
    int frees_in_sleep = 0;
    int refused_wakes = 0;
    int spills = 0;
  };
  [[nodiscard]] const Coverage& coverage() const { return coverage_; }

 private:
  static constexpr std::size_t kTags = 2;
  static constexpr std::size_t kNoTag = kTags;

  struct Block {
    void* pointer;
    std::size_t bytes;
    Place place;
    std::uint32_t seed;
    std::size_t lane;  ///< Its latest use is ordered on this lane, apart from recorded ones.
    std::size_t tag = kNoTag;
  };
  struct Graph {
    GraphId id;
    std::vector<Range> ranges;
    std::bitset<kTags + 1> tags;     ///< Of the memory that it uses.
    std::size_t input_tag = kNoTag;  ///< Of a block that it only reads.
  };
  struct TagState {
    std::string name;
    bool is_asleep = false;
    bool is_dropped = false;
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

  // In model_tags.cc.
  /// Runs `allocation` in an awake tag or in none, and returns which.
  std::size_t in_any_tag(const std::function<void()>& allocation);
  /// Those that exist, out of one or all. `name` is what to ask the allocator for.
  std::vector<std::size_t> choose_tags(std::optional<std::string_view>& name);
  void move_tags();
  void sleep();
  void note_asleep(std::size_t tag, bool is_dropped);
  void wake(std::optional<std::string_view> name, const std::vector<std::size_t>& chosen);
  void use_sleeping_tag();
  [[nodiscard]] bool can_launch(const Graph& graph) const;
  void check_spill(const Block& block, std::size_t alignment);
  void check_tags();
  [[nodiscard]] std::size_t host_copy_bytes() const;

  Allocator& allocator_;
  Rig& rig_;
  detail::SimDriver& sim_;
  const bool uncached_;
  bool large_blocks_ = false;
  bool huge_blocks_ = false;
  bool stays_within_guarantees_ = false;
  bool has_pinned_on_stream_ = false;
  bool has_captured_ = false;
  bool uses_tags_ = false;
  const std::size_t spill_limit_;
  Promise gpu_promise_;
  Promise pinned_promise_;
  std::mt19937_64 random_;
  std::string_view script_;
  std::deque<Lane> lanes_;
  std::vector<Block> blocks_;  ///< Those that are awake.
  std::vector<Block> sleepers_;
  std::array<TagState, kTags> tags_{{{"first"}, {"second"}}};
  std::map<detail::Address, Range> taken_;   ///< Every live block.
  std::array<const void*, 2> arena_ends_{};  ///< Their blocks may have been freed since.
  std::vector<Graph> graphs_;
  Coverage coverage_;
};

}  // namespace strata::test
