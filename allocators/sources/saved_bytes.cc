#include "allocators/sources/saved_bytes.h"

#include <algorithm>
#include <future>
#include <utility>

#include "allocators/sources/source.h"
#include "allocators/tuning.h"

namespace strata::detail {

SavedBytes::SavedBytes(const std::shared_ptr<Context>& context, Account& pinned)
    : context_(*context), pinned_(pinned), source_(make_uninherited_pinned_source(context)) {}

SavedBytes::~SavedBytes() { release_all(); }

void SavedBytes::lay_out(const std::vector<Range>& ranges) {
  std::vector<Piece> pieces;
  std::size_t total = 0;
  for (Range rest : ranges) {
    total += rest.bytes;
    while (!rest.empty()) {
      if (pieces.empty() || pieces.back().saved_bytes == tuning::kHostCopyPiece)
        pieces.emplace_back();
      Piece& piece = pieces.back();
      const std::size_t part = std::min(rest.bytes, tuning::kHostCopyPiece - piece.saved_bytes);
      piece.saved.push_back({rest.address, part});
      piece.saved_bytes += part;
      rest = {rest.address + part, rest.bytes - part};
    }
  }
  for (std::size_t index = 0; index < std::min(pieces.size(), pieces_.size()); ++index) {
    const std::size_t held = pieces_[index].host.bytes;
    const std::size_t needed = pieces[index].saved_bytes;
    if (held >= needed && held - needed <= total / tuning::kHostCopySlackDivisor) {
      pieces[index].host = std::exchange(pieces_[index].host, {});
    }
  }
  release_all();
  pieces_ = std::move(pieces);
}

bool SavedBytes::pin(Piece& piece) {
  const std::size_t bytes = piece.saved_bytes;
  if (!pinned_.charge(bytes)) return false;
  Address address = 0;
  try {
    pinned_.count_driver_call();
    address = source_->acquire(bytes);
  } catch (...) {
    pinned_.refund(bytes);
    throw;
  }
  if (address == 0) {
    pinned_.refund(bytes);
    return false;
  }
  piece.host = {address, bytes};
  bytes_ += bytes;
  pinned_.count_growth();
  return true;
}

void SavedBytes::save(const std::vector<Range>& ranges,
                      const std::function<void(Address)>& on_saved) {
  constexpr const char* kAction = "Copying to the host";
  lay_out(ranges);
  Driver& driver = context_.driver();
  StreamHandle stream = context_.private_stream();
  // Where no thread can be had, get() does the work.
  const std::launch where =
      pieces_.size() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  std::vector<std::future<bool>> pinning(pieces_.size());
  for (std::size_t index = 0, ahead = 0; index < pieces_.size(); ++index) {
    for (; ahead < std::min(pieces_.size(), index + tuning::kPiecesPinnedAtOnce); ++ahead) {
      if (!pieces_[ahead].host.empty()) continue;
      pinning[ahead] = std::async(where, &SavedBytes::pin, this, std::ref(pieces_[ahead]));
    }
    if (pinning[index].valid() && !pinning[index].get()) {
      throw OutOfMemory("The system refused to pin the memory.");
    }
    check(driver.synchronize_stream(stream), kAction);
    const Piece& piece = pieces_[index];
    Address to = piece.host.address;
    for (const Range range : piece.saved) {
      check(driver.copy_async(to, range.address, range.bytes, stream), kAction);
      to += range.bytes;
    }
    on_saved(piece.saved.front().address);
  }
  check(driver.synchronize_stream(stream), kAction);
}

void SavedBytes::restore(const std::function<std::vector<Range>(Range)>& make_ready) {
  constexpr const char* kAction = "Copying from the host";
  Driver& driver = context_.driver();
  StreamHandle stream = context_.private_stream();
  for (const Piece& piece : pieces_) {
    Address from = piece.host.address;
    for (const Range range : piece.saved) {
      for (const Range part : make_ready(range)) {
        const Address source = from + (part.address - range.address);
        check(driver.copy_async(part.address, source, part.bytes, stream), kAction);
      }
      from += range.bytes;
    }
  }
  check(driver.synchronize_stream(stream), kAction);
}

void SavedBytes::release(Piece& piece) noexcept {
  const Range host = std::exchange(piece.host, {});
  if (host.empty()) return;
  pinned_.count_driver_call();
  source_->release(host.address);
  pinned_.refund(host.bytes);
  bytes_ -= host.bytes;
}

void SavedBytes::release_unless(const std::function<bool(Range)>& is_wanted) {
  for (Piece& piece : pieces_) {
    if (std::ranges::none_of(piece.saved, is_wanted)) release(piece);
  }
  std::erase_if(pieces_, [](const Piece& piece) { return piece.host.empty(); });
}

void SavedBytes::release_all() noexcept {
  for (Piece& piece : pieces_) release(piece);
  pieces_.clear();
}

}  // namespace strata::detail
