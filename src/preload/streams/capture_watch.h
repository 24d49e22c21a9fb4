// The graph captures that the program has open. While a context has one, waiting for its device
// would invalidate the capture, so its frees are parked instead. Thread-safe.
#pragma once

#include <functional>

#include "platform/driver.h"

namespace strata::detail::preload {

// No `stream` here is null.

Status begin_watched_capture(StreamHandle stream, CaptureMode mode,
                             const std::function<Status()>& begin) noexcept;

bool any_capture_is_open();

/// Whether this thread has a capture open whose mode rules out cudaMalloc.
bool own_capture_forbids_allocation();

/// Call after `stream` has waited for an event, which may have drawn it into a capture.
void note_join(StreamHandle stream) noexcept;

/// `end` ends the capture that began on `stream`, if there is one, or destroys the stream.
Status end_watched_capture(StreamHandle stream, const std::function<Status()>& end) noexcept;

}  // namespace strata::detail::preload
