#include "bench/generator/programs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace strata::bench {
namespace {

using Block = Recorder::Block;
using Blocks = std::vector<Block>;
using detail::kGiB;
using detail::kKiB;
using detail::kMiB;

template <typename Item>
Item take_any(std::vector<Item>& items, PortableRandom& random) {
  std::swap(items[random.below(items.size())], items.back());
  Item taken = std::move(items.back());
  items.pop_back();
  return taken;
}

void load_weights(Recorder& heap, double total_bytes, int tensors) {
  for (int tensor = 0; tensor < tensors; ++tensor) heap.allocate(total_bytes / tensors);
}

struct Request {
  std::uint64_t steps_left;
  Block kv_cache;
  Block token_ids;
};

/// Lets up to three requests join the batch, while they fit. Returns the tokens of their prompts.
double admit_requests(Job& job, std::vector<Request>& batch) {
  constexpr double kLongestPrompt = 8000;
  constexpr double kCacheBytesPerToken = 128 * kKiB;
  // A fixed allowance would leave no room for any request at a small scale.
  const double room_for_activations = std::min(2.0 * kGiB, job.scale_bytes / 2);
  double prompt_tokens = 0;
  for (std::uint64_t waiting = job.random.between(0, 3); waiting > 0; --waiting) {
    const double prompt = std::min(std::floor(job.random.log_normal(6.5, 1)) + 8, kLongestPrompt);
    const auto longest_reply = static_cast<double>(job.random.between(16, 512));
    const double cache_bytes = (prompt + longest_reply) * kCacheBytesPerToken;
    if (job.heap.live_bytes() + cache_bytes + room_for_activations > job.scale_bytes) break;
    // Braces, unlike a call's arguments, are evaluated in order.
    batch.push_back({job.random.between(5, 400), job.heap.allocate(cache_bytes),
                     job.heap.allocate(prompt * sizeof(std::int64_t))});
    prompt_tokens += prompt;
  }
  return prompt_tokens;
}

void run_transformer(Recorder& heap, double tokens) {
  constexpr int kLayers = 2;
  const double state_bytes = tokens * 4096 * 2;  // 4,096 halves for each token.
  Block state = heap.allocate(state_bytes);
  for (int layer = 0; layer < kLayers; ++layer) {
    const Block projections = heap.allocate(3 * state_bytes);
    const Block attention = heap.allocate(state_bytes);
    heap.free(projections);
    const Block feed_forward = heap.allocate(7 * state_bytes);
    heap.free(attention);
    const Block next_state = heap.allocate(state_bytes);
    heap.free(feed_forward);
    heap.free(std::exchange(state, next_state));
  }
  heap.free(state);
}

Blocks make_table(Job& job, double rows) {
  constexpr std::array<double, 6> kColumnWidths = {1, 4, 4, 8, 8, 24};
  Blocks table(job.random.between(3, 10));
  for (Block& column : table) {
    column = job.heap.allocate(rows * kColumnWidths[job.random.below(kColumnWidths.size())]);
  }
  table.push_back(job.heap.allocate(rows / 8 + 64));  // A validity bit for each row, and padding.
  return table;
}

void train_one_step(Job& job) {
  constexpr std::uint64_t kLayers = 96;
  const double batch_share = job.random.uniform(0.5, 1);
  const double mean_activation = 0.7 * job.scale_bytes / kLayers * batch_share;
  const std::uint64_t layer_with_statistic = job.random.below(kLayers);
  Blocks activations;
  for (std::uint64_t layer = 0; layer < kLayers; ++layer) {
    activations.push_back(job.heap.allocate(mean_activation * (layer % 2 == 0 ? 0.5 : 1.5)));
    job.heap.allocate_and_free(job.scale_bytes / 200 * batch_share);
    if (layer == layer_with_statistic) job.heap.allocate(1.5 * kMiB);
  }
  std::ranges::reverse(activations);  // The backward pass.
  job.heap.free_all(activations);
}

void evaluate(Job& job) {
  constexpr int kBatches = 10;
  for (int batch = 0; batch < kBatches; ++batch) {
    const double bytes = 0.35 * job.scale_bytes * job.random.uniform(0.8, 1);
    job.heap.free_all({job.heap.allocate(bytes), job.heap.allocate(bytes)});
  }
}

}  // namespace

void serve_requests(Job& job) {
  constexpr double kLogitBytes = 128'256 * 4;  // A float for each word of the vocabulary.
  load_weights(job.heap, job.scale_bytes / 5, 64);
  std::vector<Request> batch;
  for (std::uint64_t step = 0; step < job.steps; ++step) {
    const auto decoded_tokens = static_cast<double>(batch.size());
    const double prompt_tokens = admit_requests(job, batch);
    if (batch.empty()) continue;
    run_transformer(job.heap, decoded_tokens + prompt_tokens);
    job.heap.allocate_and_free(static_cast<double>(batch.size()) * kLogitBytes);
    for (Request& request : batch) {
      if (--request.steps_left == 0) job.heap.free_all({request.kv_cache, request.token_ids});
    }
    std::erase_if(batch, [](const Request& request) { return request.steps_left == 0; });
  }
}

void join_tables(Job& job) {
  constexpr double kMostQueryBytesPerRow = 290;
  Recorder& heap = job.heap;
  std::vector<Blocks> cached;
  for (std::uint64_t step = 0; step < job.steps; ++step) {
    const double rows = std::floor(job.random.log_uniform(1000, job.scale_bytes / 900));
    while (!cached.empty() && heap.live_bytes() + rows * kMostQueryBytesPerRow > job.scale_bytes) {
      heap.free_all(take_any(cached, job.random));
    }
    const Block hash_table = heap.allocate(rows * 32);
    const double matches = std::floor(rows * job.random.uniform(0.1, 1));
    const Blocks row_numbers = {heap.allocate(matches * 4), heap.allocate(matches * 4)};
    heap.free(hash_table);
    cached.push_back(make_table(job, matches));
    heap.free_all(row_numbers);
    heap.allocate_and_free(matches * 16);
    if (job.random.below(2) == 0) heap.free_all(take_any(cached, job.random));
  }
}

void keep_results(Job& job) {
  constexpr std::size_t kMostResults = 2000;
  Blocks results;
  for (std::uint64_t step = 0; step < job.steps; ++step) {
    Blocks temporaries(job.random.between(2, 6));
    for (Block& temporary : temporaries) {
      temporary = job.heap.allocate(job.random.log_uniform(16 * kMiB, job.scale_bytes / 8));
    }
    results.push_back(job.heap.allocate(job.random.uniform(kMiB, 4 * kMiB)));
    job.heap.free_all(temporaries);
    if (results.size() > kMostResults) job.heap.free(take_any(results, job.random));
  }
}

void train_and_evaluate(Job& job) {
  constexpr std::uint64_t kStepsPerEvaluation = 100;
  load_weights(job.heap, job.scale_bytes / 4, 48);
  for (std::uint64_t step = 1; step <= job.steps; ++step) {
    train_one_step(job);
    if (step % kStepsPerEvaluation == 0) evaluate(job);
  }
}

void accumulate_output(Job& job) {
  // The old and the new output are live together, so each ends at half of the scale.
  const double bytes_per_step = job.scale_bytes / 2 / static_cast<double>(job.steps);
  Block output = job.heap.allocate(kMiB);
  for (std::uint64_t step = 1; step <= job.steps; ++step) {
    const Block longer = job.heap.allocate(bytes_per_step * static_cast<double>(step) + 4 * kKiB);
    job.heap.free(std::exchange(output, longer));
    job.heap.allocate(1.2 * kMiB);
  }
}

}  // namespace strata::bench
