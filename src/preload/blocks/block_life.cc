#include "preload/blocks/block_life.h"

#include "base/log.h"
#include "preload/blocks/survivors.h"
#include "preload/streams/default_pool.h"

namespace strata::detail::preload {

Status allocate_in_driver(const Address* out, std::size_t bytes, StreamRef stream,
                          const std::function<Status()>& call) noexcept {
  const bool managed = stream.handle() == nullptr;
  const Status status = retried(call);
  // The runtime starts up on these two, and makes the call again.
  if (status != Status::kInvalidContext && status != Status::kNotInitialized) {
    count_left_to_driver(managed ? CallKind::kManaged : CallKind::kStreamOrdered);
  }
  if (status != Status::kSuccess || *out == 0) return status;
  try {
    facade().debug().note_allocation(pointer_to(*out), bytes, stream, managed);
  } catch (const std::exception& error) {
    // The program has its memory, and would leak it if this call failed.
    log(LogLevel::kWarning, std::string("the debug flags missed a block: ") + error.what());
  }
  return status;
}

Status free_block(void* pointer, const PooledBlock& block, StreamRef stream, PlaceSet accepted,
                  const std::function<Status()>& call) noexcept {
  if (pointer == nullptr) return call();
  const bool is_ordered = block && block.kind == CallKind::kStreamOrdered;
  const Status status = catching([&] {
    count_free();
    Facade& heap = facade();
    if (heap.holds(pointer)) {
      // CUDA promises that cudaFree does not wait for the device when it is given such a block.
      if (is_ordered && accepted.gpu && stream.handle() == nullptr) {
        heap.deallocate_without_waiting(pointer);
      } else {
        heap.deallocate(pointer, stream, accepted);
      }
      return Status::kSuccess;
    }
    if (is_ordered && accepted.gpu && free_survivor(address_of(pointer), stream.handle()))
      return Status::kSuccess;
    heap.debug().note_free(pointer, stream);
    const Status drivers = call();
    if (drivers == Status::kInvalidValue) heap.note_refused_free(pointer);
    return drivers;
  });
  if (status != Status::kSuccess) {
    if (block) pooled_blocks().add(block);
  } else if (is_ordered) {
    DefaultPool::of(block.device).count_free(block.range.bytes, this_thread());
  }
  return status;
}

}  // namespace strata::detail::preload
