#include "bench/generator/generator.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "bench/generator/programs.h"

namespace strata::bench {
namespace {

struct KindEntry {
  std::string_view name;
  void (*program)(Job&);
  std::uint64_t standard_steps;
  double standard_scale_gib;
};

const KindEntry& entry_of(WorkKind kind) {
  // In the order of WorkKind.
  static constexpr std::array<KindEntry, kWorkKinds.size()> kEntries = {{
      {"serving", serve_requests, 10'000, 32},
      {"joins", join_tables, 10'000, 32},
      {"kept_results", keep_results, 10'000, 48},
      {"phases", train_and_evaluate, 500, 32},
      {"accumulate", accumulate_output, 2'000, 8},
  }};
  return kEntries.at(static_cast<std::size_t>(kind));
}

}  // namespace

std::string_view name_of(WorkKind kind) { return entry_of(kind).name; }

Recipe standard_recipe(WorkKind kind) {
  return {kind, entry_of(kind).standard_steps, entry_of(kind).standard_scale_gib};
}

detail::Trace generate_trace(const Recipe& recipe) {
  if (recipe.steps == 0) throw std::invalid_argument("a generated trace needs at least one step");
  if (!is_valid_scale(recipe.scale_gib)) {
    throw std::invalid_argument(std::string("a generated trace's scale is ") + kScaleRange);
  }
  Job job{recipe.steps, recipe.scale_gib * detail::kGiB, PortableRandom(recipe.seed), {}};
  entry_of(recipe.kind).program(job);

  constexpr std::uint64_t kCreatedStream = 0x10;  // Any handle but those of the default streams.
  detail::Trace trace = std::move(job.heap).finish();
  trace.version = 1;  // The first in which stream 0 means no stream.
  trace.places = {"gpu:0"};
  trace.streams = {recipe.stream_ordered ? kCreatedStream : 0};
  return trace;
}

}  // namespace strata::bench
