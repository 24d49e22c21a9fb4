#include "preload/launches/observed_calls.h"

#include "preload/intercepts.h"
#include "preload/launches/faults.h"
#include "preload/launches/poison_readers.h"

namespace strata::detail::preload {
namespace {

/// Any call may be the one that returns a kernel's fault.
template <auto Intercept>
struct Noticing;
template <typename... Arguments, Status (*Intercept)(Arguments...) noexcept>
struct Noticing<Intercept> {
  static Status call(Arguments... arguments) noexcept { return noticed(Intercept(arguments...)); }
};

StreamHandle meaning_of(StreamHandle stream, std::string_view symbol) {
  return symbol.ends_with("_ptsz") ? or_per_thread(stream) : or_legacy(stream);
}

StreamHandle stream_in(const void* config) {
  return config != nullptr ? static_cast<const cuda_abi::LaunchConfig*>(config)->stream : nullptr;
}

/// `target` is the kernel or the graph. With none, the driver refuses the call.
Status observe_launch(const void* target, KernelCall launch, std::string_view symbol,
                      const DriverCall& call) noexcept {
  if (target == nullptr) return noticed(call());
  launch.stream = meaning_of(launch.stream, symbol);
  return trailed_launch(launch, [&] { return remembered(launch, call); });
}

CopyEnd end_at(Address address, std::size_t bytes) { return {{address, bytes}}; }
CopyEnd end_at(const void* host, std::size_t bytes) { return {{address_of(host), bytes}, true}; }
CopyEnd end_at(cuda_abi::ArrayHandle /*array*/, std::size_t /*bytes*/) { return {}; }

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)
namespace observed {

#define STRATA_DEFINE(symbol, since, parameters, arguments)         \
  Status symbol parameters noexcept {                               \
    const auto call = [&] { return intercepts::symbol arguments; }; \
    return STRATA_OBSERVE(#symbol, std::cref(call));                \
  }

#define STRATA_OBSERVE(...) observe_launch(kernel, {stream, kernel, values, extra}, __VA_ARGS__)
STRATA_PLAIN_LAUNCHES(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(...) observe_launch(kernel, {stream, kernel, values}, __VA_ARGS__)
STRATA_COOPERATIVE_LAUNCHES(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(...) \
  observe_launch(kernel, {stream_in(config), kernel, values, extra}, __VA_ARGS__)
STRATA_CONFIGURED_LAUNCHES(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(...) observe_launch(graph, {stream}, __VA_ARGS__)
STRATA_GRAPH_LAUNCHES(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(name, call) \
  noticed(trailed_copy(end_at(to, bytes), end_at(from, bytes), call))
STRATA_LINEAR_COPIES(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(name, call) noticed(trailed_copy(end_at(to, width * sizeof value), {}, call))
STRATA_LINEAR_FILLS(STRATA_DEFINE)
#undef STRATA_OBSERVE

#define STRATA_OBSERVE(name, call) awaiting_stream(meaning_of(stream, name), call)
STRATA_WITH_PTSZ(STRATA_DEFINE, cuStreamSynchronize, 0, (StreamHandle stream), (stream))
#undef STRATA_OBSERVE
#undef STRATA_DEFINE

#define STRATA_DEFINE(symbol, since, parameters, arguments) \
  Status symbol parameters noexcept { return noticed(real().symbol arguments); }
STRATA_QUERY_CALLS(STRATA_DEFINE)
#undef STRATA_DEFINE

Status cuCtxSynchronize() noexcept {
  return awaiting_context(nullptr, intercepts::cuCtxSynchronize);
}

Status cuCtxSynchronize_v2(ContextHandle context) noexcept {
  return awaiting_context(context, [&] { return intercepts::cuCtxSynchronize_v2(context); });
}

// With the last reference go the context and its error.
Status cuDevicePrimaryCtxRelease_v2(int device) noexcept {
  await_launches();
  return intercepts::cuDevicePrimaryCtxRelease_v2(device);
}

}  // namespace observed
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)

}  // namespace

void* observed_intercept_named(std::string_view name) {
#define STRATA_MATCH(symbol, ...) \
  if (name == #symbol) return reinterpret_cast<void*>(&observed::symbol);
  STRATA_PLAIN_LAUNCHES(STRATA_MATCH)
  STRATA_COOPERATIVE_LAUNCHES(STRATA_MATCH)
  STRATA_CONFIGURED_LAUNCHES(STRATA_MATCH)
  STRATA_GRAPH_LAUNCHES(STRATA_MATCH)
  STRATA_LINEAR_COPIES(STRATA_MATCH)
  STRATA_LINEAR_FILLS(STRATA_MATCH)
  STRATA_QUERY_CALLS(STRATA_MATCH)
  STRATA_MATCH(cuStreamSynchronize, )
  STRATA_MATCH(cuStreamSynchronize_ptsz, )
  STRATA_MATCH(cuCtxSynchronize, )
  STRATA_MATCH(cuCtxSynchronize_v2, )
  STRATA_MATCH(cuDevicePrimaryCtxRelease_v2, )
#undef STRATA_MATCH
#define STRATA_MATCH(symbol, ...) \
  if (name == #symbol) return reinterpret_cast<void*>(&Noticing<intercepts::symbol>::call);
  STRATA_ALWAYS_INTERCEPTED_CALLS(STRATA_MATCH)
#undef STRATA_MATCH
  return nullptr;
}

}  // namespace strata::detail::preload
