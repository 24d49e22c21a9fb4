// A tag of one allocator: its name, and the gate that keeps threads off its memory while it sleeps.
// Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/tag_name.h"

namespace strata::detail {

class Tag {
 public:
  /// A thread's leave to allocate in the tag or to touch its memory. A sleep waits for it to end.
  class [[nodiscard]] Visit {
   public:
    /// Untagged memory, for which `tag` is null, is always awake.
    explicit Visit(Tag* tag) : tag_(tag) {
      if (tag_ == nullptr) return;
      ++tag_->visits_;
      is_admitted_ = tag_->is_awake();
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
      if (tag_ != nullptr) --tag_->visits_;
    }

    explicit operator bool() const { return is_admitted_; }

   private:
    Tag* const tag_;
    bool is_admitted_ = true;
  };

  explicit Tag(TagName name) : name_(name) {}

  [[nodiscard]] TagName name() const { return name_; }
  /// False from the start of a sleep to the end of the next wake.
  [[nodiscard]] bool is_awake() const { return is_awake_; }
  void set_awake(bool is_awake) { is_awake_ = is_awake; }
  [[nodiscard]] bool has_visits() const { return visits_ > 0; }
  /// How often its blocks have been given blank pages. What was written before that is gone.
  [[nodiscard]] std::uint32_t blankings() const { return blankings_; }
  void count_blanking() { ++blankings_; }

 private:
  const TagName name_;
  std::atomic<bool> is_awake_{true};
  std::atomic<int> visits_{0};
  std::atomic<std::uint32_t> blankings_{0};
};

}  // namespace strata::detail
