// Follows the program's events from stream to stream, as the driver's pool does. Otherwise a block
// that two streams hand back and forth would be a new one each time, until the GPU caught up.
//
// It is only a hint: see FollowedStreams. Thread-safe.
#pragma once

#include "allocators/stream_safe/stream_safe.h"

namespace strata::detail::preload {

/// Null if the stream is capturing, or this thread has not allocated or freed on a raw one.
StreamState* known_state_of(StreamHandle stream);

/// Call it just before `event` is recorded.
void note_record(EventHandle event, StreamHandle stream) noexcept;
/// Call it once `stream` has been made to wait.
void note_wait(StreamHandle stream, EventHandle event) noexcept;

}  // namespace strata::detail::preload
