// Follows a hunt's poison from launch to launch, so that the hunt can name a reader that the watch
// cannot see. It lists the launches that are given poison, and heals it at the one that the hunt
// names. Until then a healing run does just what a listing run does, so their ordinals agree.
// Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "checks/launch_file.h"
#include "checks/poisoned_block.h"
#include "strata/options.h"

namespace strata::detail {

class PoisonTrail {
 public:
  /// The memory that a launch or a copy may read.
  struct Reach {
    std::vector<Address> pointers{};  ///< Any word among its parameters may be one.
    Range copied{};
    bool anything = false;
  };

  /// Null unless the hunt's variables ask for one. Throws Error if one has a bad value.
  static std::unique_ptr<PoisonTrail> from_environment(const std::string& folder, SiteTable& sites);

  PoisonTrail(std::string folder, SiteTable& sites, std::uint64_t heal_before,
              std::uint64_t heal_after);

  /// Call after the fill of every new block, with the parts that got alloc_fill_value.
  void note_fill(const TrackedBlock& block, const std::vector<Range>& poisoned,
                 const Options& options, StreamHandle stream);
  void note_free(Range range);
  /// A copy or a memset has been queued.
  void note_write(Range range);
  /// These words have been copied to the device, perhaps as a table of pointers or a tensor map.
  void note_upload(std::span<const Address> words);
  /// Heals the blocks that slept through the healing.
  void note_wake();

  /// If not, there is no need for the calls below.
  bool follows_any();
  /// Call before a launch on `context` that is not being captured. If it may reach poison, this
  /// waits for the device and lists it. Returns whether to call heal() after it. Throws Error.
  bool before(SuspectLaunch launch, const Reach& reach, const std::shared_ptr<Context>& context);
  void heal(const std::shared_ptr<Context>& context);

 private:
  void forget(Address block);
  void heal_awake_blocks();
  std::vector<Address> overlapping(Range range);
  std::vector<Address> within(const Reach& reach);
  /// Releases the lock meanwhile. False if an open capture rules it out.
  bool wait_for(const std::vector<Address>& blocks, const std::shared_ptr<Context>& context,
                std::unique_lock<std::mutex>& lock);
  /// The extents of the poison that is left in `blocks`, from the start of each.
  std::vector<Interval> look_at(const std::vector<Address>& blocks, const Reach& reach);

  SiteTable& sites_;
  const std::uint64_t heal_before_;  // 0 for never.
  const std::uint64_t heal_after_;
  std::mutex mutex_;  // Guards the members below.
  LaunchFile file_;
  std::map<Address, PoisonedBlock> blocks_;
  /// The blocks whose addresses are in device memory, where any kernel may find them.
  std::set<Address> published_;
  std::uint64_t listed_ = 0;
  std::size_t effort_ = 0;
  bool is_listing_ = true;
  bool has_healed_ = false;
};

}  // namespace strata::detail
