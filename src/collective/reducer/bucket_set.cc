#include "collective/reducer/bucket_set.h"

#include <cstring>

namespace strata::detail {

BucketSet::BucketSet(const CommunicatorImpl& communicator, std::vector<Array> gradients,
                     std::vector<BucketPlan> plans, const BucketSet* previous, StreamRef stream)
    : gradients_(std::move(gradients)), locations_(gradients_.size()) {
  const Member& member = communicator.member();
  const Place place = gradients_.front().place;
  if (place.kind == Place::Kind::kGpu) device_ = member.stream->device().shared_from_this();

  const TagScope untagged;  // NCCL may register the buckets, and would keep their old pages.
  for (BucketPlan& plan : plans) {
    Bucket bucket{std::move(plan), {}, nullptr};
    bucket.memory = Buffer(place, bucket.plan.bytes, {}, member.allocator);
    if (device_ != nullptr && bucket.plan.bytes != 0) {
      bucket.registration = communicator.connection().register_buffer(
          {bucket.memory.data(), bucket.plan.bytes, place});
    }
    for (const auto& [index, offset] : bucket.plan.slots) {
      locations_[index] = {
          buckets_.size(),
          {bucket.memory.data<std::byte>() + offset, block_of(gradients_[index]).bytes, place}};
    }
    buckets_.push_back(std::move(bucket));
  }

  if (device_ == nullptr) {
    if (const FencePtr fence = communicator.fence_on(stream, false)) fence->synchronize();
    initialise(previous, nullptr);
    return;
  }
  const Device::Scope scope(*device_);
  StreamHandle handle = or_legacy(stream).handle();
  device_->check_stream(handle);
  initialise(previous, handle);
  device_->record(handle)->synchronize();
}

// A reset has taken the buckets, and their addresses may be others' by now.
BucketSet::~BucketSet() {
  if (device_ == nullptr || device_->alive()) return;
  for (Bucket& bucket : buckets_) static_cast<void>(bucket.memory.release());
}

// The padding is zeroed too, since it is reduced with the rest.
void BucketSet::initialise(const BucketSet* previous, StreamHandle stream) const {
  for (const Bucket& bucket : buckets_) zero(bucket.memory.data(), bucket.plan.bytes, stream);
  for (std::size_t index = 0; previous != nullptr && index < gradients_.size(); ++index) {
    if (gradients_[index].data != nullptr) continue;
    const BlockInfo& view = locations_[index].view;
    copy(view.address, previous->locations_[index].view.address, view.bytes, stream);
  }
}

Array BucketSet::gradient(std::size_t index) const {
  Array array = gradients_[index];
  if (array.data == nullptr) array.data = locations_[index].view.address;
  return array;
}

// The reducer has moved on to later buckets by the time this runs, so the operation takes the index
// by value and holds the buckets themselves.
QueuedOperation BucketSet::all_reduce(std::size_t bucket, std::vector<std::size_t> unused,
                                      ReduceOp op) const {
  const Buffer& memory = buckets_[bucket].memory;
  QueuedOperation queued;
  queued.operation.kind = Collective::kAllReduce;
  queued.operation.type = plan(bucket).type;
  queued.operation.op = op;
  queued.operation.count = memory.size() / size_of(plan(bucket).type);
  queued.operation.input = queued.operation.output = {memory.data(), memory.size(), memory.place()};
  queued.operation.on_gpu = device_ != nullptr;
  queued.prepare = [self = shared_from_this(), bucket, unused = std::move(unused)](
                       StreamHandle stream) { self->pack(bucket, unused, stream); };
  queued.conclude = [self = shared_from_this(), bucket](StreamHandle stream) {
    self->unpack(bucket, stream);
  };
  return queued;
}

void BucketSet::pack(std::size_t bucket, const std::vector<std::size_t>& unused,
                     StreamHandle stream) const {
  auto next_unused = unused.begin();  // They are in the order of the slots.
  for (const BucketPlan::Slot& slot : plan(bucket).slots) {
    const BlockInfo& view = locations_[slot.gradient].view;
    if (next_unused != unused.end() && *next_unused == slot.gradient) {
      zero(view.address, view.bytes, stream);
      ++next_unused;
    } else if (const void* own = gradients_[slot.gradient].data) {
      copy(view.address, own, view.bytes, stream);
    }
  }
}

void BucketSet::unpack(std::size_t bucket, StreamHandle stream) const {
  for (const BucketPlan::Slot& slot : plan(bucket).slots) {
    const BlockInfo& view = locations_[slot.gradient].view;
    if (void* own = gradients_[slot.gradient].data) copy(own, view.address, view.bytes, stream);
  }
}

void BucketSet::copy(void* to, const void* from, std::size_t bytes, StreamHandle stream) const {
  if (device_ != nullptr) return device_->copy(to, from, bytes, stream);
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void BucketSet::zero(void* to, std::size_t bytes, StreamHandle stream) const {
  if (bytes == 0) return;
  if (device_ == nullptr) {
    std::memset(to, 0, bytes);
  } else {
    check(device_->driver().fill_async({address_of(to), bytes}, 0, stream), "Zeroing a gradient");
  }
}

}  // namespace strata::detail
