#include "collective/connection/staging.h"

namespace strata::detail {

Staging::~Staging() {
  // A reset has taken the block and its stream, and their addresses may be others' by now.
  if (scratch_.size() != 0 && !member_.stream->device().alive()) {
    static_cast<void>(scratch_.release());
  }
}

Operation Staging::copy_in(const Operation& operation) {
  const bool in_place = operation.input.address == operation.output.address &&
                        operation.input.bytes == operation.output.bytes;
  const std::size_t output_offset = in_place ? 0 : round_up(operation.input.bytes, kMinAlignment);
  std::byte* scratch = reserve(output_offset + operation.output.bytes);

  Operation staged = operation;
  staged.input = {scratch, operation.input.bytes, place_};
  staged.output = {scratch + output_offset, operation.output.bytes, place_};
  staged.on_gpu = place_.kind == Place::Kind::kGpu;
  member_.stream->device().copy(scratch, operation.in(), operation.input.bytes,
                                member_.stream->handle());
  return staged;
}

void Staging::copy_out(const Operation& operation, const Operation& staged) const {
  member_.stream->device().copy(operation.out(), staged.out(), operation.output.bytes,
                                member_.stream->handle());
}

std::byte* Staging::reserve(std::size_t bytes) {
  if (bytes <= scratch_.size()) {
    member_.allocator.refill({scratch_.data(), bytes, place_}, member_.stream->handle());
  } else {
    // Freed on the stream, because a free with no stream would wait for the whole device, and so
    // for any other communicator that is stuck.
    scratch_.reset();
    const TagScope untagged;  // Later operations use it, whichever tags are asleep.
    scratch_ = Buffer(place_, bytes, member_.stream->handle(), member_.allocator);
  }
  return scratch_.data<std::byte>();
}

}  // namespace strata::detail
