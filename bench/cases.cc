#include "cases.h"

#include <utility>

#include "workloads/workloads.h"

namespace strata::bench {
namespace {

using Names = std::vector<std::string>;

Names strata_and_peers_with(const std::string& extra) {
  return {"strata",     "strata_raw", extra,      "torch",     "torch_expandable",
          "cuda_async", "cub",        "rmm_pool", "rmm_arena", "cuda_malloc"};
}

template <typename Argument>
Row make_row(std::string name, Names contenders, std::size_t streams,
             Figures (*workload)(const Trial&, const Argument&), Argument argument) {
  return {std::move(name), std::move(contenders), streams,
          [=](const Trial& trial) { return workload(trial, argument); }};
}

std::string size_name(std::size_t bytes) {
  return bytes < kMiB ? std::to_string(bytes / kKiB) + "KiB" : std::to_string(bytes / kMiB) + "MiB";
}

constexpr Population one_block(std::size_t bytes) { return {1, bytes, bytes}; }

}  // namespace

std::vector<Row> synthetic_rows(bool simulated) {
  const Names all = strata_and_peers_with("loop");
  std::vector<Row> rows = {
      make_row("pair/one_4KiB", all, 1, churn, one_block(4 * kKiB)),
      make_row("pair/random_1000", all, 1, churn, Population{1000, 256, 4 * kMiB}),
      make_row("pair/random_50000", all, 1, churn, Population{50000, 256, 256 * kKiB}),
      make_row("pair/8_threads", all, 8, churn_on_threads, Population{200, 256, kMiB}),
      make_row("cross/other_thread", all, 1, free_on_other_thread, Population{1024, 256, kMiB}),
      make_row("cross/other_stream", all, 2, churn, Population{1000, 256, kMiB}),
      {"first/1GiB",
       {"strata_malloc", "strata_raw", "cuda_malloc"},
       1,
       [](const Trial& trial) { return first_allocation(trial, kGiB); }},
  };
  for (const std::size_t bytes : {4 * kKiB, kMiB, 64 * kMiB}) {
    const std::string size = size_name(bytes);
    const Population block = one_block(bytes);
    rows.push_back(make_row("malloc/" + size, {"strata_malloc", "cuda_malloc"}, 1, churn, block));
    rows.push_back(make_row("pinned/" + size, {"strata_host", "cuda_host"}, 1, churn, block));
    if (!simulated) {
      rows.push_back(make_row("fill/" + size,
                              {"strata", "strata_fill", "strata_fill_sync", "strata_malloc_fill"},
                              1, churn_and_drain, block));
    }
  }
  if (!simulated) {
    rows.push_back(make_row("overlap/4_streams", strata_and_peers_with("strata_tight"), 4,
                            overlap_kernels, Population{8, 256 * kKiB, 32 * kMiB}));
  }
  return rows;
}

std::vector<Row> trace_rows(const std::vector<NamedTrace>& files) {
  const Names limitable = {"strata",           "strata_raw", "torch",
                           "torch_expandable", "cuda_async", "rmm_pool"};
  std::vector<Row> rows;
  std::vector<Row> limited;
  for (const NamedTrace& file : files) {
    const auto trace = file.get();
    const std::string& name = file.name;
    rows.push_back({"trace/" + name, strata_and_peers_with("strata_tight"), trace->streams.size(),
                    [trace](const Trial& trial) { return replay(trial, *trace); },
                    trace->events.size()});
    for (const int percent : {103, 101}) {
      limited.push_back({"limit" + std::to_string(percent) + "/" + name, limitable,
                         trace->streams.size(),
                         [trace, percent](const Trial& trial) {
                           return replay_under_limit(trial, *trace, percent / 100.0);
                         },
                         trace->events.size()});
    }
  }
  rows.insert(rows.end(), limited.begin(), limited.end());  // The slowest go last.
  return rows;
}

std::vector<Row> cold_rows(const std::vector<NamedTrace>& traces, double seconds) {
  std::vector<Row> rows;
  const auto add_group = [&](const std::string& group, const Names& contenders) {
    for (const NamedTrace& trace : traces) {
      rows.push_back(
          {.name = group + "/" + trace.name,
           .contenders = contenders,
           .streams = trace.streams,
           .run = [trace, seconds](
                      const Trial& trial) { return replay_cold(trial, *trace.get(), seconds); },
           .bound_seconds = seconds});
    }
  };
  add_group("cold", {"strata", "strata_raw", "torch_expandable", "cuda_async"});
  add_group("cold_malloc", {"strata_malloc", "cuda_malloc"});
  return rows;
}

}  // namespace strata::bench
