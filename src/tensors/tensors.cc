// A tensor's life, from its allocation to its release.
#include "tensors/tensors.h"

#include "base/scoped_count.h"

#include <algorithm>

namespace strata::detail {

std::unique_ptr<TensorHeap> make_tensor_heap(Allocator& allocator, Framework& framework,
                                             int version) {
  if (version != kTensorHeapVersion) {
    fail(Status::kNotSupported,
         "The Python package and the process's libstrata are from different releases of Strata");
  }
  return std::make_unique<Tensors>(allocator, framework);
}

Tensors::Tensors(Allocator& allocator, Framework& framework)
    : allocator_(allocator),
      facade_(Access::facade(allocator)),
      framework_(framework),
      homes_(facade_),
      pools_(facade_, framework),
      books_(facade_.router().devices().count() + 1) {
  spare_records_.reserve(tuning::kSpareTensorRecords);
  facade_.set_tenant(this);
  for (int device = 0; device < facade_.router().devices().count(); ++device) {
    account_of(Place::gpu(device)).set_spares(true);
  }
}

Tensors::~Tensors() { facade_.set_tenant(nullptr); }

void* Tensors::allocate(std::size_t bytes, TensorStream stream) {
  return allocate_on(homes_.of(stream), bytes);
}

void* Tensors::allocate_pinned(std::size_t bytes) { return allocate_on(homes_.pinned(), bytes); }

void* Tensors::allocate_on(Home& home, std::size_t bytes) {
  if (homes_.any_capture() || any_held_.load(std::memory_order_relaxed)) settle_captures();
  Tensor tensor{.bytes = bytes, .padded_bytes = round_up(bytes, kMinAlignment), .home = &home};
  const std::size_t before = home.account.reserved();
  std::optional<TagScope> untagged;
  if (this_thread().tag != nullptr && framework_.is_allocating_own_state(bytes)) untagged.emplace();
  // A loan is device memory, so it comes before a spill.
  const bool defers_spill = pools_.may_lend() && !home.is_pinned() && home.stacks->may_spill();
  try {
    std::optional<ScopedCount<int>> ban;
    if (defers_spill) ban.emplace(this_thread().spill_bans);
    obtain(tensor);
  } catch (const OutOfMemory& shortage) {
    recover(tensor, shortage, defers_spill);
  }
  void* pointer = tensor.pointer;
  admit(std::move(tensor));
  if (home.account.reserved() > before) [[unlikely]] {
    homes_.bind_context(home);
  }
  return pointer;
}

void Tensors::obtain(Tensor& tensor) {
  Home& home = *tensor.home;
  PrivatePool* pool = pools_.any_diversion() ? pools_.pool_for(home) : nullptr;
  if (pool != nullptr && tensor.bytes <= kMaxBytes) {
    note_birth_in_pool(tensor);
    return put_in_pool(tensor, {pool, pools_.take(*pool, tensor.padded_bytes, home)});
  }
  if (home.is_pinned()) return obtain_pinned(tensor);
  tensor.home_lasts = home.lasts.load(std::memory_order_relaxed);
  if (!tensor.home_lasts) tensor.home_identity = homes_.identity_of(home).value_or(0);
  ThreadRecord& me = this_thread();
  if (StreamState* legacy = me.tag == nullptr ? homes_.legacy_state(home) : nullptr) {
    tensor.pointer = legacy->pool.try_allocate(tensor.bytes, *legacy, legacy_stream(), me);
    if (tensor.pointer != nullptr) return;
  }
  tensor.pointer = allocator_.allocate(home.place, tensor.bytes, homes_.ref_of(home));
}

// The layers below have done all that they can, so this looks for memory that they cannot see.
void Tensors::recover(Tensor& tensor, const OutOfMemory& shortage, bool has_yet_to_spill) {
  const Home& home = *tensor.home;
  const auto count = [&](void (Books::*counter)()) {
    const BiasedLock::Guard guard(lock_);
    (books_of(home.place).*counter)();
  };
  if (!pools_.any_diversion() || pools_.pool_for(home) == nullptr) {
    const bool is_sane = tensor.bytes <= kMaxBytes;
    const PoolBlock lent = is_sane ? pools_.borrow(tensor.padded_bytes, home) : PoolBlock{};
    if (lent.pool != nullptr) return put_in_pool(tensor, lent);
  }
  try {
    if (!free_spare_memory(home.place) && !has_yet_to_spill) throw shortage;
    count(&Books::count_recovery);
    obtain(tensor);
  } catch (const OutOfMemory&) {
    count(&Books::count_failure);
    throw;
  }
}

bool Tensors::free_spare_memory(Place place) {
  const bool freed = framework_.free_spare_tensors();
  return (may_wait_for(place) && pools_.release_dead(place, {}) > 0) || freed;
}

void Tensors::put_in_pool(Tensor& tensor, PoolBlock block) {
  const Home& home = *tensor.home;
  try {
    allocator_.refill({pointer_to(block.range.address), tensor.bytes, home.place},
                      homes_.ref_of(home));
  } catch (...) {
    pools_.give_back(block, {});
    throw;
  }
  tensor.pointer = pointer_to(block.range.address);
  tensor.padded_bytes = block.range.bytes;
  tensor.pool = block.pool;
}

void Tensors::obtain_pinned(Tensor& tensor) {
  const Account& account = tensor.home->account;
  const std::size_t before = account.reserved();
  // A red zone must begin at the tensor's last byte.
  const bool may_round = facade_.debug().inspector() == nullptr && tensor.bytes <= kMaxBytes;
  const std::size_t size = may_round ? pinned_growth_.size_for(tensor.bytes) : tensor.bytes;
  try {
    tensor.pointer = allocator_.allocate(Place::pinned(), size);
  } catch (const OutOfMemory&) {
    if (size == tensor.bytes) throw;
    tensor.pointer = allocator_.allocate(Place::pinned(), tensor.bytes);
  }
  if (account.reserved() <= before) return;
  const std::size_t idle = facade_.releasable_bytes(Place::pinned());
  if (pinned_growth_.note_growth(account.reserved(), idle) && may_wait_for(Place::pinned())) {
    for (const auto& pool : facade_.router().pools_of(Place::pinned())) pool->release_idle();
  }
}

bool Tensors::allocate_at(void* address, std::size_t bytes, TensorStream stream) {
  if (bytes > kMaxBytes || address_of(address) % kMinAlignment != 0) return false;
  Home& home = homes_.of(stream);
  const std::size_t padded = round_up(bytes, kMinAlignment);
  const PoolBlock block = pools_.take_at({address_of(address), padded}, home);
  if (block.pool != nullptr) admit({address, bytes, padded, &home, block.pool});
  return block.pool != nullptr;
}

void Tensors::restore(const std::vector<TensorInfo>& tensors) {
  settle_captures();
  for (const TensorInfo& tensor : tensors) {
    Home& home = homes_.of({tensor.stream, tensor.place.device});
    const PoolBlock block = pools_.take_at({address_of(tensor.address), tensor.padded_bytes}, home);
    if (block.pool == nullptr) {
      fail(Status::kIllegalState, "The private pool's memory at " +
                                      format_address(address_of(tensor.address)) +
                                      ", which its checkpoint names, is not free");
    }
    admit({tensor.address, tensor.bytes, tensor.padded_bytes, &home, block.pool});
  }
}

void Tensors::admit(Tensor&& tensor) {
  const BiasedLock::Guard guard(lock_);
  Books& books = books_of(tensor.home->place);
  books.add_tensor(tensor.bytes, tensor.padded_bytes);
  books.note_reserved(tensor.home->account.unspared());
  const void* key = tensor.pointer;
  if (spare_records_.empty()) {
    table_.emplace(key, std::move(tensor));
    return;
  }
  Table::node_type& record = spare_records_.back();
  record.key() = key;
  record.mapped() = std::move(tensor);
  table_.insert(std::move(record));
  spare_records_.pop_back();
}

bool Tensors::record_use(void* pointer, TensorStream stream) {
  {
    // Most host pointers that a copy asks about are no tensor's, and their streams need no home.
    const BiasedLock::Guard guard(lock_);
    if (!table_.contains(pointer)) return false;
  }
  Home* user = &homes_.of(stream);
  const BiasedLock::Guard guard(lock_);
  const auto found = table_.find(pointer);
  if (found == table_.end()) return false;
  Tensor& tensor = found->second;
  if (user != tensor.home && std::ranges::count(tensor.uses, user) == 0) {
    tensor.uses.push_back(user);
  }
  return true;
}

bool Tensors::deallocate(void* pointer) {
  Tensor tensor;
  {
    const BiasedLock::Guard guard(lock_);
    Table::node_type record = table_.extract(pointer);
    if (record.empty()) return false;
    tensor = std::move(record.mapped());
    if (spare_records_.size() < spare_records_.capacity()) {
      spare_records_.push_back(std::move(record));
    }
    books_of(tensor.home->place).remove_tensor(tensor.bytes, tensor.padded_bytes);
  }
  // PyTorch's allocator lets only the home stream reuse a tensor, so programs often free one that
  // the current stream still reads, and only order the home stream's next work behind that.
  if (tensor.pool == nullptr && !tensor.home->is_pinned()) {
    const auto current = framework_.current_stream(tensor.home->place.device);
    if (current && current->lasts && !tensor.home->is(*current)) {
      tensor.reader = &homes_.of(*current);
    }
  }
  const bool is_plain = tensor.pool == nullptr && tensor.reader == nullptr && tensor.uses.empty() &&
                        !homes_.any_capture();
  if (StreamState* legacy = is_plain ? homes_.legacy_state(*tensor.home) : nullptr) {
    if (legacy->pool.try_free(address_of(pointer), *legacy, legacy_stream(), this_thread()))
      return true;
  }
  release(tensor);
  return true;
}

void Tensors::release(Tensor& tensor) {
  if (homes_.any_capture() && may_be_in_capture(tensor)) [[unlikely]] {
    hold(tensor);
  } else if (tensor.pool != nullptr) {
    release_to_pool(tensor);
  } else {
    release_to_heap(tensor);
  }
}

void Tensors::release_to_pool(const Tensor& tensor) {
  const PoolBlock block{tensor.pool, {address_of(tensor.pointer), tensor.padded_bytes}};
  // The host would write a later tensor's data while launches of the graph read this one's.
  if (tensor.home->is_pinned() && tensor.capture != 0 && !tensor.uses.empty()) {
    return pools_.give_back_when_dead(block);
  }
  std::vector<Wait> waits;
  waits.reserve(tensor.uses.size());
  for (const Home* user : tensor.uses) waits.push_back(homes_.fence(*user));
  pools_.give_back(block, std::move(waits));
}

void Tensors::release_to_heap(const Tensor& tensor) {
  const auto record = [&](const Home& user) {
    const HomeScope scope = homes_.scope_for(user);
    allocator_.record_stream(tensor.pointer, homes_.ref_of(user));
  };
  bool has_all_uses = true;
  try {
    // A guest leaves the memory to its home at once, which is worth an event for a large tensor.
    // But a fill would touch the memory before the program has ordered anything.
    const bool may_be_guest = tensor.bytes > kLargestSmallTensor && tensor.home_lasts &&
                              tensor.uses.empty() && facade_.settings().allow_fast_paths();
    if (tensor.reader != nullptr &&
        !(may_be_guest && homes_.add_guest(*tensor.home, *tensor.reader))) {
      record(*tensor.reader);
    }
    for (const Home* user : tensor.uses) record(*user);
  } catch (const Error&) {
    has_all_uses = false;  // CUDA has failed or shut down, or the stream is gone.
  }
  const Home& home = *tensor.home;
  if (!has_all_uses) return facade_.deallocate(tensor.pointer, {});
  if (home.is_pinned()) {
    facade_.deallocate_after(tensor.pointer, {});
  } else if (tensor.home_lasts) {
    const HomeScope scope = homes_.scope_for(home);
    allocator_.deallocate(tensor.pointer, homes_.ref_of(home));
  } else {
    free_without_home(tensor);
  }
  // A raw handle is otherwise fenced at its next call, which for some streams never comes.
  for (const Home* user : tensor.uses) {
    if (user->registration == nullptr) homes_.fence(*user);
  }
}

// Its stream is known to exist only while it is current. Otherwise all the device's work stands in.
void Tensors::free_without_home(const Tensor& tensor) {
  const Home& home = *tensor.home;
  const auto current = framework_.current_stream(home.place.device);
  if (current && home.is(*current)) {
    const std::optional<std::uint64_t> identity = homes_.identity_of(home);
    // In a capture, the layers below wait for whichever stream had the handle before it.
    if (!identity || (*identity != 0 && *identity == tensor.home_identity)) {
      const HomeScope scope = homes_.scope_for(home);
      return allocator_.deallocate(tensor.pointer, StreamRef(home.handle, false));
    }
  }
  // A fence behind all work would spoil another library's capture, so one serves many such frees.
  const std::size_t weight = std::max(tensor.bytes, tuning::kLeastOrphanWeight);
  const bool fences = (unfenced_orphan_bytes_ += weight) >= tuning::kOrphanBatchBytes &&
                      !(current && homes_.is_capturing(current->handle));
  if (fences) unfenced_orphan_bytes_ = 0;
  facade_.deallocate_after(tensor.pointer, fences ? home.stacks->fence_all_work()
                                                  : Wait::until_now(home.stacks->all_work()));
}

}  // namespace strata::detail
