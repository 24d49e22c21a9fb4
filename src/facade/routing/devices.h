// The facade's CUDA side: the driver, the accounts of the devices, and the stacks of each context.
//
// It exists only once a GPU or pinned place has been used. Thread-safe; the mutex guards the list
// of contexts, which is replaced rather than changed.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "facade/routing/context_stacks.h"

namespace strata::detail {

/// Where an address belongs.
struct Holder {
  Address address = 0;
  std::shared_ptr<ContextStacks> stacks;  ///< Null for CPU memory.
  Pool* pool = nullptr;                   ///< Null if no live pool has the address.
  bool died = false;                      ///< A context that has since died had it.
};

class Devices {
 public:
  using Contexts = std::vector<std::shared_ptr<ContextStacks>>;

  Devices(const Options& options, std::shared_ptr<Driver> driver, Account& pinned,
          Surroundings& surroundings);
  Devices(const Devices&) = delete;
  Devices& operator=(const Devices&) = delete;
  ~Devices();

  [[nodiscard]] const std::shared_ptr<Driver>& driver() const { return driver_; }
  StreamResolver& streams() { return streams_; }

  /// Throws Error if there is no such device.
  Account& account(int device);
  /// Managed memory moves between the host and the devices, so it is counted apart, with no limit.
  Account& managed_account(int device);
  [[nodiscard]] int count() const { return static_cast<int>(accounts_.size()); }

  /// A green context has the stacks of its primary one.
  std::shared_ptr<ContextStacks> of(ContextHandle context);
  /// The current context if it is on `device`, and otherwise the device's primary one.
  std::shared_ptr<ContextStacks> on(int device);
  /// The current context, or else one that is already open, or else the current device's.
  std::shared_ptr<ContextStacks> nearest();

  /// The current context. Like a CUDA runtime call, it gives a thread that has no live one the
  /// current device's primary context.
  std::shared_ptr<ContextStacks> bind_current();

  std::shared_ptr<const Contexts> contexts();
  Holder holder_of(Address address);
  /// One for each live context in which the tag has been used.
  std::vector<std::shared_ptr<TagHeap>> heaps_of(const Tag& tag);

  /// Forgets the contexts that have died, with all the blocks that were in them.
  void drop_dead_contexts();

  /// Waits as cudaFree or cudaFreeHost would before `holder`'s memory is freed. If an open capture
  /// rules that out, returns what the block has to wait for instead.
  Wait wait_before_free(const Holder& holder);

  /// False if an open capture kept it from waiting for some context.
  bool synchronize_all();

  void enable_peer_access(int device, int peer);

 private:
  std::shared_ptr<ContextStacks> known(ContextHandle context);
  /// False if another thread was first.
  bool remove(const std::shared_ptr<ContextStacks>& stacks);
  /// Null if no live context is current.
  std::shared_ptr<ContextStacks> current();

  const Options& options_;
  const std::shared_ptr<Driver> driver_;
  Account& pinned_;
  Surroundings& surroundings_;
  std::deque<Account> accounts_;
  std::deque<Account> managed_accounts_;
  Mutex mutex_;
  std::shared_ptr<const Contexts> contexts_ = std::make_shared<Contexts>();
  // Spares most calls the mutex. Weak, so that an idle thread cannot keep a dead context's memory.
  PerThread<std::weak_ptr<ContextStacks>> last_used_;
  StreamResolver streams_;
};

}  // namespace strata::detail
