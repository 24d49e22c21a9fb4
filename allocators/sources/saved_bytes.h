// The bytes of sleeping device memory, packed into pinned host memory. Not thread-safe.
//
// The memory is in pieces, so that one can be copied while the next ones are being pinned. It is
// charged to the pinned account.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "allocators/sources/account.h"
#include "allocators/sources/segment_source.h"
#include "platform/context.h"

namespace strata::detail {

/// Ranges are sorted and disjoint. The calls that copy need a DriverScope, and if they throw, a
/// copy may still be running on the context's private stream.
class SavedBytes {
 public:
  SavedBytes(const std::shared_ptr<Context>& context, Account& pinned);
  SavedBytes(const SavedBytes&) = delete;
  SavedBytes& operator=(const SavedBytes&) = delete;
  ~SavedBytes();

  /// Reuses the memory that it has, and keeps no more than `ranges` need. `on_saved` is told each
  /// address below which all is saved. Throws OutOfMemory if the host has too little.
  void save(const std::vector<Range>& ranges, const std::function<void(Address)>& on_saved);
  /// `make_ready` is given each saved range in turn, and returns the parts of it to write.
  void restore(const std::function<std::vector<Range>(Range)>& make_ready);

  /// Releases each piece that holds no wanted range. A release waits for the device.
  void release_unless(const std::function<bool(Range)>& is_wanted);
  void release_all() noexcept;

  /// Any thread may ask.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  struct Piece {
    Range host{};  ///< Empty until it is pinned.
    std::vector<Range> saved{};
    std::size_t saved_bytes = 0;
  };

  void lay_out(const std::vector<Range>& ranges);
  bool pin(Piece& piece);
  void release(Piece& piece) noexcept;

  Context& context_;
  Account& pinned_;
  const std::unique_ptr<Source> source_;
  std::vector<Piece> pieces_;
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace strata::detail
