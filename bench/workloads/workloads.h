// The workloads. Each makes its own contender, and leaves the device as it found it.
#pragma once

#include <cstddef>

#include "harness/trial.h"
#include "trace/trace.h"
#include "workloads/steps.h"

namespace strata::bench {

using detail::Trace;

/// Frees a random live block and allocates another. It allocates on the trial's first stream and
/// frees on its last. It also gives the percentiles of single pairs.
Figures churn(const Trial& trial, const Population& population);

/// The same, with each sample ending only when the device has finished the work that it queued.
Figures churn_and_drain(const Trial& trial, const Population& population);

/// One thread for each of the trial's streams, each with its own population. "ns" is the wall time
/// divided by the pairs of all threads.
Figures churn_on_threads(const Trial& trial, const Population& population);

/// One thread allocates while another frees, both on one stream.
Figures free_on_other_thread(const Trial& trial, const Population& population);

/// The time to make an allocator and get its first block.
Figures first_allocation(const Trial& trial, std::size_t bytes);

/// A cold replay that watches memory, then timed warm ones.
Figures replay(const Trial& trial, const Trace& trace);

/// One replay under a limit of `headroom` times the peak live bytes.
Figures replay_under_limit(const Trial& trial, const Trace& trace, double headroom);

/// One replay on a new allocator, stopped once it has spent `seconds` there. "ns" is the sum over
/// all calls. It also gives the slowest call, the 99.9th percentile and the peak memory.
Figures replay_cold(const Trial& trial, const Trace& trace, double seconds);

/// Kernels on each of the trial's streams, with a free and an allocation before each.
Figures overlap_kernels(const Trial& trial, const Population& population);

}  // namespace strata::bench
