#include "allocators/stream_safe/streams/stream_resolver.h"

namespace strata::detail {

std::shared_ptr<StreamTable> StreamResolver::table_of_stream(StreamHandle stream) {
  ContextHandle context = nullptr;
  check(is_default_stream(stream) ? driver_.current_context(&context)
                                  : driver_.stream_context(stream, &context),
        "Finding the stream's context");
  return table_of_(context);
}

Caller StreamResolver::resolve(StreamHandle stream) {
  CaptureStatus capture = CaptureStatus::kNone;
  std::uint64_t id = 0;
  check(identify(stream, capture, id), "Identifying the stream");
  if (capture != CaptureStatus::kNone) {
    const std::shared_ptr<StreamTable> streams = table_of_stream(stream);
    const ContextScope scope(*streams->context());
    return captures_.caller_for(driver_, stream, *streams);
  }
  Remembered& entry = remembered(id, this_thread());
  if (entry.id != id || entry.state == nullptr) {
    const std::shared_ptr<StreamTable> streams = table_of_stream(stream);
    entry = {id, streams->for_stream(id, stream)};
  }
  return {.stream = entry.state, .handle = stream, .raw = true};
}

Caller StreamResolver::resolve_for_free(StreamHandle stream) {
  try {
    return resolve(stream);
  } catch (const Error& error) {
    if (error.code() != static_cast<int>(Status::kCaptureInvalidated)) throw;
  }
  // That graph can never run, but the stream's work from before the capture still may.
  // The driver will not even name such a stream's context, so the current one stands in.
  const std::shared_ptr<StreamTable> streams = table_of_stream(legacy_stream());
  const auto never_runs = std::make_shared<Timeline>(Timeline::Kind::kGraph);
  never_runs->finish(never_runs->now());
  return {.stream = streams->add_unnamed(never_runs),
          .handle = stream,
          .earlier_work = Wait::until_now(Timeline::of_all_work(streams->context())),
          .graph = never_runs};
}

}  // namespace strata::detail
