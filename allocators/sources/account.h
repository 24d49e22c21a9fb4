// The limit, the statistics and the growths in flight of one place, shared by all its pools.
// Thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "allocators/sources/growth_queue.h"
#include "allocators/sources/live_counter.h"
#include "strata/types.h"

namespace strata::detail {

class Account {
 public:
  static constexpr std::size_t kNoLimit = SIZE_MAX;

  /// If set, it runs when any account grows to a new peak, perhaps under a heap's lock.
  static inline constinit std::atomic<void (*)() noexcept> growth_listener{nullptr};

  explicit Account(Place place, std::size_t limit = kNoLimit)
      : place_(place), ceiling_(limit), limit_(limit) {}

  [[nodiscard]] Place place() const { return place_; }
  [[nodiscard]] std::size_t limit() const {
    const std::size_t chosen = limit_.load();
    return chosen + std::min(spared(), ceiling_ - chosen);
  }
  /// The limit that the account was made with, which set_limit() cannot pass.
  [[nodiscard]] std::size_t ceiling() const { return ceiling_; }
  void set_limit(std::size_t bytes) { limit_ = std::min(bytes, ceiling_); }
  [[nodiscard]] std::size_t reserved() const { return reserved_.load(); }
  [[nodiscard]] std::size_t room() const {
    const std::size_t most = limit();
    return most - std::min(most, reserved());
  }
  LiveCounter& live() { return live_; }
  GrowthQueue& growths() { return growths_; }

  /// Sets bytes aside before the system is asked for them. False if they would pass the limit.
  [[nodiscard]] bool charge(std::size_t bytes, bool is_sparable = false) {
    const std::size_t most = is_sparable && spares_ ? ceiling_ : limit();
    std::size_t before = reserved_.load();
    do {
      if (bytes > most - std::min(most, before)) return false;
    } while (!reserved_.compare_exchange_weak(before, before + bytes));
    if (is_sparable) sparable_ += bytes;
    return true;
  }
  void refund(std::size_t bytes, bool is_sparable = false) {
    STRATA_ASSERT(bytes <= reserved());
    if (is_sparable) sparable_ -= bytes;
    reserved_ -= bytes;
  }

  // A framework's own limit and figures must leave out what other libraries get from cudaMalloc.
  // Those segments are *sparable*, and are spared unless the framework's tensors lie in them too.

  void set_spares(bool spares) { spares_ = spares; }
  [[nodiscard]] bool spares() const { return spares_; }
  [[nodiscard]] std::size_t spared() const { return spares_ ? sparable_.load() : 0; }
  [[nodiscard]] std::size_t unspared() const {
    const std::size_t all = reserved();
    return all - std::min(all, spared());
  }
  [[nodiscard]] std::size_t peak_unspared() const { return peak_unspared_; }
  /// For a sparable block that the framework holds, or no longer does.
  void claim_sparable(std::size_t bytes) { sparable_ -= bytes; }
  void unclaim_sparable(std::size_t bytes) { sparable_ += bytes; }

  /// What the place's segments have taken of its sharing budget: see SegmentBacking.
  [[nodiscard]] std::size_t sharing() const { return sharing_.load(); }
  /// False if that would pass `ceiling`.
  [[nodiscard]] bool charge_sharing(std::size_t bytes, std::size_t ceiling) {
    std::size_t before = sharing_.load();
    do {
      if (before + bytes > ceiling) return false;
    } while (!sharing_.compare_exchange_weak(before, before + bytes));
    return true;
  }
  void refund_sharing(std::size_t bytes) {
    if (bytes != 0) sharing_ -= bytes;
  }

  /// Called once the system has delivered, so that a refused charge never shows in the peak.
  void count_growth() {
    ++growth_count_;
    note_peak();
  }
  void note_peak() {
    raise(peak_unspared_, unspared());
    const bool is_new_peak = raise(peak_reserved_, reserved());
    if (const auto listener = growth_listener.load(); listener != nullptr && is_new_peak)
      listener();
  }
  /// For a growth that its source met from a cache of its own.
  void count_reuse() { ++reuse_count_; }
  void count_driver_call() { ++driver_calls_; }

  // Live blocks may lie in memory that is not reserved: pages that sleep, and pages of the host.

  /// For pages that were charged.
  void begin_sleep(std::size_t bytes) {
    sleeping_ += bytes;
    refund(bytes);
  }
  /// For pages that have been charged again, or are no longer needed.
  void end_sleep(std::size_t bytes) { sleeping_ -= bytes; }
  void begin_spill(std::size_t bytes) { raise(peak_spilled_, spilled_ += bytes); }
  void end_spill(std::size_t bytes) { spilled_ -= bytes; }
  [[nodiscard]] std::size_t spilled() const { return spilled_; }
  void count_spill() { ++spills_; }
  /// All three kinds together. Reading twice keeps it from missing pages that are on the move.
  [[nodiscard]] std::size_t reserved_or_away() const {
    const std::size_t before = reserved();
    const std::size_t away = sleeping_ + spilled_;
    return away + std::max(before, reserved());
  }

  Stats stats() {
    const LiveCounter::Totals totals = live_.totals();
    Stats stats;
    stats.live_bytes = totals.live_bytes;
    stats.peak_live_bytes = totals.peak_bytes;
    stats.reserved_bytes = reserved();
    stats.peak_reserved_bytes = std::max(peak_reserved_.load(), stats.reserved_bytes);
    stats.allocations = totals.allocations;
    stats.frees = totals.frees;
    const std::uint64_t reuses = reuse_count_;
    const std::uint64_t misses = std::max(growth_count_.load(), reuses) - reuses;
    stats.cache_hits = totals.allocations - std::min(totals.allocations, misses);
    stats.driver_calls = driver_calls_;
    stats.sleeping_bytes = sleeping_;
    stats.spilled_bytes = spilled_;
    stats.peak_spilled_bytes = std::max(peak_spilled_.load(), stats.spilled_bytes);
    stats.spills = spills_;
    return stats;
  }

  void reset_peaks() {
    live_.reset_peak();
    peak_reserved_ = reserved();
    peak_unspared_ = unspared();
    peak_spilled_ = spilled();
  }

 private:
  static bool raise(std::atomic<std::size_t>& peak, std::size_t now) {
    std::size_t known = peak.load();
    while (known < now && !peak.compare_exchange_weak(known, now)) {
    }
    return known < now;
  }

  LiveCounter live_;
  GrowthQueue growths_;
  const Place place_;
  const std::size_t ceiling_;
  std::atomic<std::size_t> limit_;
  std::atomic<std::size_t> reserved_{0};
  std::atomic<std::size_t> peak_reserved_{0};
  std::atomic<std::size_t> peak_unspared_{0};
  std::atomic<std::size_t> sparable_{0};
  std::atomic<bool> spares_{false};
  std::atomic<std::size_t> sharing_{0};
  std::atomic<std::uint64_t> growth_count_{0};
  std::atomic<std::uint64_t> reuse_count_{0};
  std::atomic<std::uint64_t> driver_calls_{0};
  std::atomic<std::size_t> sleeping_{0};
  std::atomic<std::size_t> spilled_{0};
  std::atomic<std::size_t> peak_spilled_{0};
  std::atomic<std::uint64_t> spills_{0};
};

}  // namespace strata::detail
