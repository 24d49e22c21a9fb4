#include "allocators/stream_safe/streams/capture_table.h"

#include <deque>
#include <set>

namespace strata::detail {
namespace {

CaptureInfo active_capture(Driver& driver, StreamHandle stream) {
  CaptureInfo info;
  check(driver.capture_info(stream, &info), "Reading the stream's capture");
  if (info.status == CaptureStatus::kNone) {
    fail(Status::kIllegalState, "The stream is not capturing a graph");
  }
  if (info.status == CaptureStatus::kInvalidated)
    fail_call(Status::kCaptureInvalidated, "The call");
  return info;
}

/// A timeline that finishes when this is destroyed.
struct GraphLifetime {
  GraphLifetime() = default;
  GraphLifetime(const GraphLifetime&) = delete;
  GraphLifetime& operator=(const GraphLifetime&) = delete;
  ~GraphLifetime() { timeline->finish(timeline->now()); }

  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>(Timeline::Kind::kGraph);
};

using ContextId = std::uint64_t;

}  // namespace

bool follows(Driver& driver, const std::vector<NodeHandle>& later,
             const std::vector<NodeHandle>& earlier) {
  std::set<NodeHandle> missing(earlier.begin(), earlier.end());
  std::set<NodeHandle> seen(later.begin(), later.end());
  std::deque<NodeHandle> queue(later.begin(), later.end());
  std::vector<NodeHandle> dependencies;
  for (; !queue.empty(); queue.pop_front()) {
    missing.erase(queue.front());
    if (missing.empty()) break;
    if (driver.node_dependencies(queue.front(), &dependencies) != Status::kSuccess) return false;
    for (NodeHandle node : dependencies) {
      if (seen.insert(node).second) queue.push_back(node);
    }
  }
  return missing.empty();
}

struct CaptureTable::GraphPool {
  GraphLifetime lifetime;
  std::map<std::pair<ContextId, std::size_t>, StreamHold> states;  // In the order of first use.
};

struct CaptureTable::Capture {
  GraphLifetime lifetime;
  std::shared_ptr<GraphPool> pool;
  std::map<StreamHandle, Branch> branches;
  std::map<ContextId, std::size_t> states_taken;
};

std::shared_ptr<CaptureTable::Capture> CaptureTable::capture_for(
    Driver& driver, const CaptureInfo& info, std::optional<std::uint64_t> pool_name) {
  {
    const std::lock_guard lock(mutex_);
    if (auto known = captures_[info.id].lock()) return known;
  }
  auto capture = std::make_shared<Capture>();
  {
    const RelaxedCapture relaxed(driver);
    const auto drop = [](void* held) { delete static_cast<std::shared_ptr<Capture>*>(held); };
    check(driver.call_when_graph_dies(info.graph, drop, new std::shared_ptr<Capture>(capture)),
          "Tying memory to the graph");
  }
  const std::lock_guard lock(mutex_);
  // If another of the capture's threads was quicker, the graph carries this one unused.
  if (auto rival = captures_[info.id].lock()) return rival;
  const auto expired = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(captures_, expired);
  std::erase_if(named_pools_, expired);
  if (pool_name) capture->pool = named_pools_[*pool_name].lock();
  if (capture->pool == nullptr) capture->pool = std::make_shared<GraphPool>();
  if (pool_name) named_pools_[*pool_name] = capture->pool;
  captures_[info.id] = capture;
  return capture;
}

CaptureTable::Branch CaptureTable::open_branch(Capture& capture, StreamHandle stream,
                                               StreamTable& streams) {
  Branch branch;
  const ContextId context = streams.context()->id();
  std::unique_lock lock(mutex_);
  StreamHold& shared = capture.pool->states[{context, capture.states_taken[context]++}];
  if (shared == nullptr) {
    lock.unlock();
    StreamHold fresh = streams.add_unnamed(capture.pool->lifetime.timeline);
    lock.lock();
    if (shared == nullptr) shared = std::move(fresh);
  }
  branch.state = shared;
  lock.unlock();
  if (const auto earlier = streams.latest_timeline_of(stream)) {
    branch.before_capture = earlier;
    branch.before_capture_epoch = earlier->epoch_before_capture();
  }
  return branch;
}

Caller CaptureTable::caller_for(Driver& driver, StreamHandle stream, StreamTable& streams) {
  CaptureInfo info = active_capture(driver, stream);
  const std::shared_ptr<Capture> capture = capture_for(driver, info, std::nullopt);
  Branch branch;
  {
    const std::lock_guard lock(mutex_);
    branch = capture->branches[stream];
  }
  // A capturing stream has no id, and a handle can be recycled within a capture. What makes reuse
  // safe is the order of the nodes, so that is what is checked.
  if (branch.state == nullptr || !follows(driver, info.frontier, branch.frontier)) {
    branch = open_branch(*capture, stream, streams);
  }
  branch.frontier = std::move(info.frontier);
  Wait earlier{branch.before_capture.lock(), branch.before_capture_epoch};
  if (earlier.timeline == nullptr) {
    earlier = Wait::until_now(Timeline::of_all_work(streams.context()));
  }
  Caller caller{.stream = branch.state,
                .handle = stream,
                .earlier_work = std::move(earlier),
                .graph = capture->lifetime.timeline,
                .graph_pool = capture->pool};
  const std::lock_guard lock(mutex_);
  capture->branches[stream] = std::move(branch);
  return caller;
}

void CaptureTable::share(Driver& driver, StreamHandle stream, std::uint64_t pool_name) {
  const std::shared_ptr<Capture> capture =
      capture_for(driver, active_capture(driver, stream), pool_name);
  const std::lock_guard lock(mutex_);
  if (capture->pool != named_pools_[pool_name].lock()) {
    fail(Status::kIllegalState,
         "The capture already has a pool: share one before its first allocation or free");
  }
}

}  // namespace strata::detail
