// One stream's small blocks, cut from chunks of a shared heap.
//
// It keeps small blocks from splintering the heap, and lets threads with their own streams run
// without touching a shared cache line. The smallest sizes are rounded to classes and, once freed,
// wait whole in byte-bounded bins. The rest split and coalesce by best fit. Its lock is biased to
// the thread that uses the stream, and any other thread can take it to drain the cache.
#pragma once

#include <array>
#include <map>

#include "allocators/stream_safe/heaps/stream_heap.h"

namespace strata::detail {

class StreamCache final : public BlockOwner {
 public:
  /// With `tight` there are no bins and no spare chunk, and chunks stay small. `list` is the
  /// stream's in `heap`, or null for the idle cache.
  StreamCache(const Timeline& stream, StreamHeap& heap, StreamFreeList* list, bool tight);

  /// The fast paths. They return null and 0 for whatever they cannot do at once. `bytes` is not 0.
  void* try_allocate(std::size_t bytes, ThreadRecord& me) {
    const BiasedLock::Guard guard(lock_, me);
    check_now_and_then();
    if (bytes <= largest_binned_) {
      if (Block* block = pop(bin_of(bytes))) [[likely]] {
        block->set(BlockState::kLive, bytes);
        return pointer_to(block->address);
      }
    }
    return cut(bytes);
  }

  std::size_t try_free(Address address, ThreadRecord& me) {
    if (!chunk_hull_.contains(address)) return 0;  // Spares most large blocks a look-up.
    const BiasedLock::Guard guard(lock_, me);
    check_now_and_then();
    Block*& link = table_.find(address);
    Block* block = link;
    if (block == nullptr || block->state() != BlockState::kLive) return 0;
    const std::size_t requested = block->requested();
    last_use_ = timeline_.now();
    if (block->bytes <= largest_binned_) {
      push(block);
    } else {
      table_.erase(link);
      coalesce(block);
    }
    return requested;
  }

  /// Empties the bins if it must. Null means that a new chunk is needed.
  void* allocate(std::size_t bytes, std::size_t alignment);

  /// The size of chunk to ask the heap for, or 0 if the cache has no seat for one.
  std::size_t chunk_bytes_for(std::size_t bytes, std::size_t alignment);
  void* allocate_from(Taken chunk, std::size_t bytes, std::size_t alignment);

  /// `user` is null or this cache's own stream.
  void put_back(Block* block, StreamFreeList* user) override;

  /// Gives every chunk with no block in use back to the heap. Returns whether none is left.
  bool drain();
  std::size_t free_bytes();
  /// It leaves out the bins, which drain() empties.
  void add_free_ranges(std::vector<Range>& ranges);

  /// Blocks tile the chunks, the bins and the table match the states, and the totals add up.
  Census check_invariants();

 private:
  struct Chunk {
    Block* first = nullptr;
    std::size_t bytes = 0;
  };

  using Scale = SizeScale<tuning::kBinClassBits>;
  static constexpr unsigned kBins = Scale::class_of(tuning::kLargestBinned / kMinAlignment);

  static unsigned bin_of(std::size_t bytes) { return Scale::class_of((bytes - 1) / kMinAlignment); }

  Block* pop(unsigned bin) {
    Block* block = bins_[bin];
    if (block != nullptr) {
      bins_[bin] = block->next;
      binned_bytes_ -= block->bytes;
      __builtin_prefetch(block->next, 1);  // Another core may have freed it.
    }
    return block;
  }

  // A binned block stays in the table, so a hit neither inserts nor erases.
  void push(Block* block) {
    Block*& head = bins_[bin_of(block->bytes)];
    block->set(BlockState::kBinned);
    block->next = head;
    head = block;
    binned_bytes_ += block->bytes;
    if (binned_bytes_ > bin_limit_) [[unlikely]] {
      evict_down_to(bin_limit_);
    }
  }

  /// A graph's memory is its own whether it is in a cache or not, and the idle cache serves anyone.
  [[nodiscard]] bool needs_seats() const { return timeline_.kind() == Timeline::Kind::kStream; }
  [[nodiscard]] std::size_t block_bytes_for(std::size_t bytes) const;
  void* cut(std::size_t bytes);
  void* cut_aligned(Block* free, std::size_t bytes, std::size_t alignment);
  void* hand_out(Block* block, std::size_t bytes);
  void coalesce(Block* block);
  void evict_down_to(std::size_t bytes);
  void keep_or_return(Block* chunk);
  void return_chunk(Block* chunk);
  void set_chunk_bytes(std::size_t bytes);

  Census check_locked() const;  // NOLINT(modernize-use-nodiscard)
  void check_now_and_then() {
    periodic_check_.tick([this] { return check_locked().blocks() + tuning::kStepsPerListCheck; });
  }

  BiasedLock& lock() override { return lock_; }
  Block* block_at(Address address) override;
  BlockTable& table() override { return table_; }

  BiasedLock lock_;
  const std::size_t largest_binned_;
  std::size_t binned_bytes_ = 0;
  std::size_t bin_limit_ = 0;
  const Timeline& timeline_;
  Epoch last_use_ = 0;  // No free memory here is in use after this epoch.
  AddressHull chunk_hull_;
  BlockTable table_;
  std::array<Block*, kBins> bins_{};
  unsigned next_victim_ = 0;
  unsigned evictions_ = 0;

  StreamHeap& heap_;
  StreamFreeList* const list_;
  BlockList blocks_;
  FreeList free_;
  std::map<Address, Chunk> chunks_;
  std::size_t chunk_bytes_ = 0;
  Block* spare_ = nullptr;  // The first block of the chunk that was last seen wholly free.
  const bool tight_;
  [[no_unique_address]] PeriodicCheck periodic_check_;
};

}  // namespace strata::detail
