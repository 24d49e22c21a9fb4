// The public layers that know about streams, and retry.
#include <map>
#include <utility>

#include "allocators/resources/resources.h"

namespace strata {
namespace detail {
namespace {

/// A pool's stack: stream-safe for the memory of one context, or pinned if there is none.
class PoolResource final : public Resource {
 public:
  PoolResource(std::unique_ptr<Resource> upstream, std::size_t cap,
               std::shared_ptr<Context> own_context)
      : driver_(resource_driver()),
        own_context_(std::move(own_context)),
        upstream_(std::move(upstream), cap),
        stack_(own_context_ != nullptr
                   ? make_stream_safe_stack(upstream_.make_backing(0, own_context_.get()),
                                            own_context_)
                   : make_host_stack(upstream_.make_backing(0))),
        streams_(*driver_, [this](ContextHandle context) { return streams_of(context); }) {}

  PoolResource(const PoolResource&) = delete;
  PoolResource& operator=(const PoolResource&) = delete;
  ~PoolResource() override {
    try {
      synchronize();
    } catch (const Error&) {
      // A device that has failed runs nothing more.
    }
  }

  std::size_t trim() override {
    const std::size_t bytes = stack_->pool().trim(Waiting::kForDevice);
    upstream_.resource().trim();
    return bytes;
  }
  [[nodiscard]] std::size_t capacity() const override { return upstream_.capacity(); }

 private:
  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    const auto scope = scope_for(stream);
    const Caller caller = stream.handle() != nullptr ? streams_.resolve(stream.handle()) : Caller{};
    const auto take = [&](std::size_t size) {
      return address_of(stack_->allocate({size, std::max(alignment, kMinAlignment), caller}));
    };
    return upstream_.shifted().allocate(
        bytes, alignment, take, [&](Address block) { stack_->pool().deallocate(block, caller); });
  }

  void do_deallocate(void* pointer, StreamRef stream) override {
    const Address block = upstream_.shifted().block_of(pointer);
    if (stream.handle() == nullptr) {
      synchronize();
      stack_->pool().deallocate(block, {.idle_context = own_context_.get()});
      return;
    }
    const auto scope = scope_for(stream);
    stack_->pool().deallocate(block, streams_.resolve_for_free(stream.handle()));
  }

  /// A default stream is the pool's device's, or for host memory the current device's.
  std::unique_ptr<ContextScope> scope_for(StreamRef stream) {
    if (stream.handle() == nullptr || !is_default_stream(stream.handle())) return nullptr;
    if (own_context_ != nullptr) return std::make_unique<ContextScope>(*own_context_);
    ContextHandle context = current_context(*driver_);
    if (context == nullptr) context = primary_context(*driver_, current_device(*driver_));
    return std::make_unique<ContextScope>(*driver_, context);
  }

  void synchronize() {
    std::vector<std::shared_ptr<Context>> contexts;
    if (own_context_ != nullptr) {
      contexts.push_back(own_context_);
    } else if (ContextHandle current = current_context(*driver_)) {
      streams_of(current);
    }
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [id, other] : others_) contexts.push_back(other->pool().context());
    }
    for (const auto& context : contexts) {
      if (context->alive()) context->synchronize();
    }
  }

  // Streams of other contexts have their states in stacks that never hold memory.
  std::shared_ptr<StreamTable> streams_of(ContextHandle handle) {
    Stack* stack = stack_.get();
    if (own_context_ == nullptr || !own_context_->includes(handle)) {
      const auto context = std::make_shared<Context>(driver_, owner_of(*driver_, handle));
      const std::lock_guard lock(mutex_);
      std::unique_ptr<Stack>& other = others_[context->id()];
      if (other == nullptr) other = make_stream_safe_stack(upstream_.make_backing(0), context);
      stack = other.get();
    }
    return {std::shared_ptr<void>(), &stream_safe_of(*stack).streams()};
  }

  std::shared_ptr<Driver> driver_;
  std::shared_ptr<Context> own_context_;  // Null for host memory.
  Upstream upstream_;
  std::unique_ptr<Stack> stack_;
  Mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<Stack>> others_;
  StreamResolver streams_;
};

class RetryResource final : public Resource {
 public:
  RetryResource(std::unique_ptr<Resource> upstream, std::chrono::milliseconds patience,
                std::function<bool(std::size_t)> on_out_of_memory)
      : upstream_(required_upstream(std::move(upstream))),
        patience_(patience),
        on_out_of_memory_(std::move(on_out_of_memory)) {}

  std::size_t trim() override { return upstream_->trim(); }
  [[nodiscard]] std::size_t capacity() const override { return upstream_->capacity(); }

 private:
  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    const auto try_upstream = [&]() -> void* {
      try {
        return upstream_->allocate(bytes, stream, alignment);
      } catch (const OutOfMemory&) {
        return nullptr;
      }
    };
    if (void* pointer = try_upstream()) return pointer;
    // All that a Resource offers of the ladder is trim().
    const auto attempt = [&]() -> void* {
      if (void* pointer = try_upstream()) return pointer;
      upstream_->trim();
      return try_upstream();
    };
    Persistence persistence{nullptr, patience_};
    if (on_out_of_memory_) persistence.on_out_of_memory = [&] { return on_out_of_memory_(bytes); };
    if (void* pointer = Retry::persist(attempt, persistence)) return pointer;
    fail_out_of_memory(bytes);
  }

  void do_deallocate(void* pointer, StreamRef stream) override {
    upstream_->deallocate(pointer, stream);
  }

  std::unique_ptr<Resource> upstream_;
  std::chrono::milliseconds patience_;
  std::function<bool(std::size_t)> on_out_of_memory_;
};

}  // namespace
}  // namespace detail

std::unique_ptr<Resource> stream_safe(std::unique_ptr<Resource> upstream, int device) {
  return std::make_unique<detail::PoolResource>(std::move(upstream), detail::Account::kNoLimit,
                                                detail::resource_context(device));
}

std::unique_ptr<Resource> pinned_pool(std::unique_ptr<Resource> upstream, std::size_t cap_bytes) {
  return std::make_unique<detail::PoolResource>(std::move(upstream), cap_bytes, nullptr);
}

std::unique_ptr<Resource> retry(std::unique_ptr<Resource> upstream,
                                std::chrono::milliseconds patience,
                                std::function<bool(std::size_t)> on_out_of_memory) {
  return std::make_unique<detail::RetryResource>(std::move(upstream), patience,
                                                 std::move(on_out_of_memory));
}

}  // namespace strata
