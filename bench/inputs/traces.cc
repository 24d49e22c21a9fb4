#include "inputs/traces.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "harness/trial.h"
#include "trace/places.h"

namespace strata::bench {
namespace {

using detail::Trace;

std::shared_ptr<const Trace> load_trace(const std::string& path) {
  const Trace whole = detail::read_trace(path);
  auto trace = std::make_shared<Trace>(detail::only_place(whole, detail::main_place(whole)));
  // Not every peer has such calls.
  std::erase_if(trace->events, [](const detail::TraceEvent& event) {
    return event.action == detail::TraceAction::kRecordStream || event.is_sleep_or_wake();
  });
  if (trace->allocations == 0) {
    throw std::invalid_argument(path + ": the trace has no allocations to time");
  }
  if (trace->streams.size() > Slots::kMaxLanes) {
    throw std::invalid_argument(path + ": the benchmarks take at most " +
                                std::to_string(Slots::kMaxLanes) + " streams");
  }
  return trace;
}

/// The file's name without its extensions.
std::string stem_of(const std::string& path) {
  std::string stem = path.substr(path.rfind('/') + 1);
  for (const std::string extension : {".gz", ".csv"}) {
    if (stem.size() > extension.size() && stem.ends_with(extension)) {
      stem.resize(stem.size() - extension.size());
    }
  }
  std::replace_if(
      stem.begin(), stem.end(), [](unsigned char letter) { return letter < ' '; }, ' ');
  return stem;
}

void append_with_unique_name(std::vector<NamedTrace>& traces, NamedTrace trace) {
  const std::string stem = trace.name;
  for (int copy = 2; std::ranges::count(traces, trace.name, &NamedTrace::name) != 0; ++copy) {
    trace.name = stem + "_" + std::to_string(copy);
  }
  traces.push_back(std::move(trace));
}

}  // namespace

std::vector<NamedTrace> read_traces(const std::vector<std::string>& paths) {
  std::vector<NamedTrace> traces;
  for (const std::string& path : paths) {
    const auto trace = load_trace(path);
    append_with_unique_name(
        traces, {stem_of(path), trace->streams.size(), [trace] { return std::shared_ptr(trace); }});
  }
  return traces;
}

std::vector<NamedTrace> with_generated_traces(const GeneratorFlags& flags,
                                              const std::vector<NamedTrace>& files) {
  std::vector<NamedTrace> traces;
  for (const WorkKind kind : kWorkKinds) {
    const Recipe recipe = flags.recipe(kind);
    const auto generate = [recipe] {
      return std::make_shared<const Trace>(generate_trace(recipe));
    };
    traces.push_back({std::string(name_of(kind)), 1, generate});
  }
  for (const NamedTrace& file : files) append_with_unique_name(traces, file);
  return traces;
}

}  // namespace strata::bench
