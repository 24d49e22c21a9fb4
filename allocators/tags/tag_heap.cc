#include "allocators/tags/tag_heap.h"

#include "base/log.h"

namespace strata::detail {

TagHeap::TagHeap(Tag& tag, const StackParts& parts, Account& pinned, HostPageCache* spill_pages)
    : tag_(tag),
      pages_(std::make_shared<SleepablePages>(parts.context, parts.account, pinned)),
      spill_(make_spill(parts.options, pages_, spill_pages)) {
  if (parts.context->device_info().page_bytes == 0) {
    fail(Status::kNotSupported, "The tag " + in_quotes(tag.name()) +
                                    " needs virtual memory, which device " +
                                    std::to_string(parts.context->device()) + " does not have");
  }
  StackParts own = parts;
  own.spill = spill_.get();
  stack_ = make_tag_stack(own, pages_);
}

void TagHeap::open_to_possible_peers() {
  if (is_open_to_peers_) return;
  for (const int peer : possible_peers(pages_->driver(), pages_->context()->device())) {
    try {
      stream_safe_of(*stack_).share_with(peer);
    } catch (const Error& error) {
      log(LogLevel::kVerbose, error.what());  // The program may never use that device.
    }
  }
  is_open_to_peers_ = true;
}

void TagHeap::trim() const {
  for_each_pool([](Pool& pool) { pool.trim(Waiting::kForDevice); });
}

std::vector<Range> TagHeap::ranges_in_use() const {
  std::vector<Range> free;
  for_each_pool([&](Pool& pool) { pool.add_free_ranges(free); });
  return pages_->ranges_outside(std::move(free));
}

std::vector<Range> TagHeap::live_blocks() const {
  std::vector<Range> blocks;
  for_each_pool([&](Pool& pool) { pool.add_live_blocks(blocks); });
  return blocks;
}

std::size_t TagHeap::live_bytes() const {
  std::size_t total = 0;
  for_each_pool([&](Pool& pool) { total += pool.live_bytes(); });
  return total;
}

}  // namespace strata::detail
