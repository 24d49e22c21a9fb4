// The threads that are adding, moving or releasing a place's memory.
//
// No lock is held while they call the driver, so for that time some memory is in nobody's reach.
// Another request must not fail, or grow the heap again, because of that. So each of them has a
// ticket, and waits for the earlier ones that it would get in the way of. Hits and plain frees take
// none. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>

#include "allocators/tuning.h"
#include "base/mutex.h"
#include "base/thread_record.h"

namespace strata::detail {

class GrowthQueue {
 public:
  enum class Purpose : std::uint8_t {
    kGrowth,   ///< Takes turns with the other growths of its heap, whose surplus may be enough.
    kRelease,  ///< Gives memory back to the source.
    kMove,     ///< Has free memory in its hands for a while.
    kAlone,    ///< Takes turns with all others. For a request that has already failed once.
  };
  /// How a ticket came by its turn.
  enum class Turn : std::uint8_t {
    kAtOnce,
    kAfterWait,
    kPastStall,  ///< A stalled thread may still have memory in its hands.
  };
  /// Tickets are numbered in the order in which they are taken.
  using Number = std::uint64_t;

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    const ThreadRecord* thread;
    Purpose purpose;
    const void* heap;
    Clock::time_point last_progress;
    Number number;
  };
  using Entries = std::list<Entry>;

 public:
  /// A place in the queue, for as long as it lives.
  class [[nodiscard]] Ticket {
   public:
    explicit Ticket(GrowthQueue& queue, Purpose purpose = Purpose::kAlone,
                    const void* heap = nullptr);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    /// A thread with an earlier ticket is in the middle of its own turn, and keeps it.
    [[nodiscard]] bool has_turn() const { return ahead() != Ahead::kBusy; }
    /// Passes threads that have stalled: they may be waiting for this one.
    Turn wait_for_turn() const;  // NOLINT(modernize-use-nodiscard)

   private:
    enum class Ahead : std::uint8_t { kNobody, kStalled, kBusy };
    [[nodiscard]] Ahead ahead() const;

    GrowthQueue& queue_;
    Entries::iterator entry_;
  };

  /// A thread has stalled once it has made no progress for `stall_time`.
  explicit GrowthQueue(Clock::duration stall_time = tuning::kStallTime) : stall_time_(stall_time) {}

  /// For a queue whose source is a user's layer. Releases then take turns with growths too. Call
  /// it before the queue is used.
  void expect_users_code() { has_users_code_ = true; }
  [[nodiscard]] bool has_users_code() const { return has_users_code_; }

  /// Called with each call for a segment or for pages, so that many short calls do not look like
  /// one stall.
  void note_progress();

  [[nodiscard]] Number next_number();
  /// Whether another thread still has a ticket with a number below `number`.
  [[nodiscard]] bool has_ticket_before(Number number);

 private:
  [[nodiscard]] bool take_turns(const Entry& one, const Entry& other) const;
  [[nodiscard]] bool may_pass(const Entry& earlier, const Entry& later) const;

  const Clock::duration stall_time_;
  bool has_users_code_ = false;
  Mutex mutex_;
  Entries entries_;  // Earliest first.
  Number next_number_ = 0;
};

}  // namespace strata::detail
