// Noticing that a kernel has faulted, and knowing which launches it may have been. Unless a check
// is on, these only make the call.
#pragma once

#include <functional>

#include "preload/launches/kernel_call.h"

namespace strata::detail::preload {

using DriverCall = std::function<Status()>;

/// Reports a fault before the program learns of it, since it may then abort. Returns `status`.
Status noticed(Status status) noexcept;

/// Keeps the launch among the recent ones, until it is known to have finished.
Status remembered(const KernelCall& launch, const DriverCall& call) noexcept;

/// If `wait` succeeds, what was launched before it on `stream`, which is not null, has finished.
Status awaiting_stream(StreamHandle stream, const DriverCall& wait) noexcept;
/// The same for a context. Null means the current one.
Status awaiting_context(ContextHandle context, const DriverCall& wait) noexcept;

/// Waits for the launches that may be unfinished, since their context may be about to go.
void await_launches() noexcept;

}  // namespace strata::detail::preload
