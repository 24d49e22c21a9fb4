// The imaginary programs whose allocations make up the generated traces.
#pragma once

#include <cstdint>

#include "bench/generator/portable_random.h"
#include "bench/generator/recorder.h"

namespace strata::bench {

struct Job {
  std::uint64_t steps;
  double scale_bytes;
  PortableRandom random;
  Recorder heap;
};

/// A language model with continuous batching. Each request has a KV cache of its own size.
void serve_requests(Job& job);

/// Dataframe queries, with columns from KiB to GiB. Some of their results stay cached.
void join_tables(Job& job);

/// Each step has large temporaries, and leaves a small result that outlives them.
void keep_results(Job& job);

/// Training with many activations and a few kept statistics, then evaluation in two huge blocks.
void train_and_evaluate(Job& job);

/// Each step copies the output to a slightly larger block, and keeps a small result.
void accumulate_output(Job& job);

}  // namespace strata::bench
