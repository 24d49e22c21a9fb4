// The TensorHeap: which stream and private pool each tensor belongs to, and who else has used it.
//
// An ordinary tensor is a block of the facade's, and its free hands the streams that used it to the
// layers below. A private pool's tensor is part of a segment, and waits on the same timelines.
// The lock protects the table and the books, and is held across no other call.
#pragma once

#include <unordered_map>

#include "tensors/books.h"
#include "tensors/pinned_growth.h"
#include "tensors/private_pools.h"

namespace strata::detail {

class Tensors final : public TensorHeap, private Tenant {
 public:
  Tensors(Allocator& allocator, Framework& framework);
  Tensors(const Tensors&) = delete;
  Tensors& operator=(const Tensors&) = delete;
  ~Tensors() override;

  // In tensors.cc.
  void* allocate(std::size_t bytes, TensorStream stream) override;
  void* allocate_pinned(std::size_t bytes) override;
  bool allocate_at(void* address, std::size_t bytes, TensorStream stream) override;
  bool deallocate(void* pointer) override;
  bool record_use(void* pointer, TensorStream stream) override;
  void restore(const std::vector<TensorInfo>& tensors) override;

  void expect_capture(TensorStream stream) override { homes_.expect_capture(homes_.of(stream)); }
  void retain_pool(Place place, PoolName pool, std::shared_ptr<SegmentSource> source) override {
    pools_.retain(place, pool, std::move(source));
  }
  void release_pool(Place place, PoolName pool) override { pools_.release(place, pool); }
  int pool_users(Place place, PoolName pool) override { return pools_.users(place, pool); }
  void set_trait(Place place, PoolName pool, PoolTrait trait, bool has) override {
    pools_.set_trait(place, pool, trait, has);
  }
  bool has_trait(Place place, PoolName pool, PoolTrait trait) override {
    return pools_.has_trait(place, pool, trait);
  }
  void begin_diverting(Place place, PoolName pool,
                       std::function<bool(StreamHandle)> filter) override {
    pools_.begin_diverting(place, pool, std::move(filter));
  }

  void end_diverting(Place place, PoolName pool) override {
    pools_.end_diverting(place, pool);
    settle_captures();
  }

  // In cache.cc.
  std::optional<TensorInfo> find(const void* pointer) override;
  void empty_cache(Place place, PoolName pool) override;
  std::vector<TensorInfo> tensors(Place place, PoolName pool) override;
  std::vector<TensorSegment> segments(Place place, PoolName pool) override;
  TensorStats stats(Place place) override;
  std::pair<std::size_t, std::size_t> usage(Place place) override;
  void reset_peaks(Place place) override;
  void reset_totals(Place place) override;

 private:
  struct Tensor {
    void* pointer = nullptr;
    std::size_t bytes = 0;
    std::size_t padded_bytes = 0;
    Home* home = nullptr;
    PrivatePool* pool = nullptr;
    bool home_lasts = true;  ///< As it was then. A handle can pass to another stream.
    std::uint64_t home_identity = 0;
    std::uint64_t capture = 0;  ///< That it was born in, if it is in a pool. All ones if not known.
    Home* reader = nullptr;     ///< The stream that was current at its free, if that is another.
    std::vector<Home*> uses{};
  };
  /// Freed while a capture was open. The graph may have read it, and its streams may be in that.
  struct Held {
    Tensor tensor;
    /// If there are any, its own capture may reuse it behind all these nodes.
    std::vector<NodeHandle> last_uses{};
  };
  using Table = std::unordered_map<const void*, Tensor>;

  Address end_of_joined_blocks(Place place, Address address) override;
  bool free_spare_memory(Place place) override;
  static TensorInfo describe(const Tensor& tensor);
  Books& books_of(Place place) { return books_[place == Place::pinned() ? 0 : place.device + 1]; }
  /// Throws Error for a place that has no tensors' books.
  Account& account_of(Place place);

  void* allocate_on(Home& home, std::size_t bytes);
  void obtain(Tensor& tensor);
  void recover(Tensor& tensor, const OutOfMemory& shortage, bool has_yet_to_spill);
  void put_in_pool(Tensor& tensor, PoolBlock block);
  void obtain_pinned(Tensor& tensor);
  void admit(Tensor&& tensor);

  void release(Tensor& tensor);
  void release_to_pool(const Tensor& tensor);
  void release_to_heap(const Tensor& tensor);
  void free_without_home(const Tensor& tensor);

  // In captures.cc.
  void note_birth_in_pool(Tensor& tensor);
  bool is_current_stream_capturing(Place place);
  bool may_be_in_capture(const Tensor& tensor);
  /// False while a capture is known to be open on the place's device, or for pinned memory on any.
  bool may_wait_for(Place place);
  void hold(Tensor& tensor);
  void settle_captures() override;

  Allocator& allocator_;
  Facade& facade_;
  Framework& framework_;
  Homes homes_;
  PrivatePools pools_;
  PinnedGrowth pinned_growth_;
  std::atomic<std::size_t> unfenced_orphan_bytes_{0};

  BiasedLock lock_;
  Table table_;
  std::vector<Table::node_type> spare_records_;  // They spare most tensors a malloc.
  std::vector<Books> books_;
  std::list<Held> held_;
  std::atomic<bool> any_held_{false};
};

}  // namespace strata::detail
