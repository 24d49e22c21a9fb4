#include "strata/future.h"

#include <algorithm>
#include <atomic>

#include "base/lazy.h"
#include "engine/future_state.h"

namespace strata {
namespace {

using detail::Device;
using detail::FutureState;
using detail::Outcome;
using detail::Status;

Outcome outcome_after(Buffers value, StreamRef stream, Allocator& allocator) {
  Outcome outcome;
  outcome.value = std::move(value);
  outcome.allocator = &allocator;
  if (stream.handle() != nullptr) {
    const auto device = Device::of(allocator, stream.handle());
    const Device::Scope scope(*device);
    device->check_stream(stream.handle());
    outcome.fences.push_back(device->record(stream.handle()));
  }
  return outcome;
}

/// The GPU that produces or holds the result, if any does.
std::shared_ptr<Device> device_of(const Outcome& outcome) {
  if (!outcome.fences.empty()) return outcome.fences.front()->device();
  for (const BlockInfo& buffer : outcome.value) {
    if (buffer.place.kind == Place::Kind::kGpu) {
      return Device::open(*outcome.allocator, buffer.place.device);
    }
  }
  return nullptr;
}

Outcome run_callback(const Future::Callback& callback, const Outcome& parent) noexcept {
  Outcome child;
  child.allocator = parent.allocator;
  try {
    if (parent.error) std::rethrow_exception(parent.error);
    child.depend_on(parent);
    if (const auto device = device_of(parent)) {
      const Device::Scope scope(*device);
      StreamHandle stream = device->pooled_stream();
      parent.order(stream);
      child.value = callback(parent.value, stream);
      child.fences.push_back(device->record(stream));
    } else {
      child.value = callback(parent.value, nullptr);
    }
    if (child.allocator == nullptr && !child.value.empty()) child.allocator = &Allocator::global();
  } catch (...) {
    child.error = std::current_exception();
  }
  return child;
}

Outcome merge(const std::vector<std::shared_ptr<FutureState>>& parts) noexcept {
  Outcome whole;
  try {
    for (const auto& state : parts) {
      const Outcome& part = state->outcome();
      if (part.error) std::rethrow_exception(part.error);
      if (!part.value.empty()) {
        if (!whole.value.empty() && whole.allocator != part.allocator) {
          detail::fail(Status::kInvalidValue, "Future::all() was given futures of two allocators");
        }
        whole.allocator = part.allocator;
      }
      whole.value.insert(whole.value.end(), part.value.begin(), part.value.end());
      whole.fences.insert(whole.fences.end(), part.fences.begin(), part.fences.end());
      whole.depend_on(part);
    }
  } catch (...) {
    whole.error = std::current_exception();
  }
  return whole;
}

void require_first(bool first) {
  if (!first) detail::fail(Status::kIllegalState, "the promise was already completed");
}

}  // namespace

Future Future::ready(Buffers value, StreamRef stream, Allocator& allocator) {
  return FutureState::completed_with(outcome_after(std::move(value), stream, allocator));
}

Future Future::all(const std::vector<Future>& futures) {
  if (futures.empty()) return {};
  if (futures.size() == 1) return futures.front();

  struct Join {
    std::vector<std::shared_ptr<FutureState>> parts;
    std::atomic<std::size_t> missing;
  };
  const auto join = std::make_shared<Join>();
  join->missing = futures.size();
  Allocator* allocator = nullptr;
  for (const Future& future : futures) {
    join->parts.push_back(FutureState::of(future));
    if (allocator == nullptr) allocator = join->parts.back()->allocator();
  }
  const auto whole = std::make_shared<FutureState>(allocator);
  for (const auto& part : join->parts) {
    part->on_completion([join, whole](FutureState::Agenda& agenda) {
      if (--join->missing == 0) whole->settle(merge(join->parts), agenda);
    });
  }
  return Future(whole);
}

bool Future::completed() const { return state_ == nullptr || state_->completed(); }

void Future::wait(StreamRef stream) const {
  if (state_ == nullptr) return;
  const Outcome& outcome = state_->wait();
  if (stream.handle() != nullptr) outcome.order(stream);
}

void Future::synchronize() const {
  if (state_ != nullptr) state_->wait().synchronize();
}

const Buffers& Future::value() const {
  static constinit detail::Lazy<Buffers> none;
  return state_ != nullptr ? state_->wait().value : none.get([] { return Buffers{}; });
}

Future Future::then(Callback callback) const {
  if (!callback) detail::fail(Status::kInvalidValue, "Future::then() was given no callback");
  const auto parent = FutureState::of(*this);
  const auto child = std::make_shared<FutureState>(parent->allocator());
  parent->on_completion([parent, child, callback = std::move(callback)](auto& agenda) {
    child->settle(run_callback(callback, parent->outcome()), agenda);
  });
  return Future(child);
}

Promise::Promise(Allocator& allocator) : state_(std::make_shared<FutureState>(&allocator)) {}

Promise& Promise::operator=(Promise&& other) noexcept {
  Promise taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Promise::~Promise() {
  if (state_ == nullptr || state_->completed()) return;
  state_->finish(std::make_exception_ptr(
      Error(static_cast<int>(Status::kIllegalState), "the promise was destroyed with no result")));
}

FutureState& Promise::state() const {
  if (state_ == nullptr) detail::fail(Status::kIllegalState, "the promise was moved from");
  return *state_;
}

Future Promise::future() const {
  static_cast<void>(state());
  return FutureState::wrap(state_);
}

void Promise::complete(Buffers value, StreamRef stream) {
  require_first(state().finish(outcome_after(std::move(value), stream, *state().allocator())));
}

void Promise::fail(std::exception_ptr error) {
  if (!error) detail::fail(Status::kInvalidValue, "Promise::fail() was given no exception");
  require_first(state().finish(std::move(error)));
}

}  // namespace strata
