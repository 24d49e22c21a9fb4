// strata::Allocator: the public face of the facade.
#include <string>

#include "base/log.h"
#include "facade/facade.h"
#include "facade/instances.h"
#include "facade/sleep/moves.h"
#include "flags/process_options.h"

namespace strata {

using detail::Access;
using detail::Facade;

std::shared_ptr<detail::Driver> Access::driver(const Allocator& allocator) {
  return facade(allocator).router().devices().driver();
}

StreamRef Access::stream_of(detail::Registration& registration) {
  StreamRef stream(registration.caller.handle);
  stream.registration_ = &registration;
  return stream;
}

std::unique_ptr<Allocator> Access::make_allocator(const Options& options,
                                                  std::shared_ptr<Driver> driver) {
  return std::unique_ptr<Allocator>(
      new Allocator(std::make_unique<Facade>(options, std::move(driver))));
}

TagScope::TagScope(std::string_view name)
    : outer_(std::exchange(detail::this_thread().tag, detail::tag_named(name))) {}
TagScope::TagScope() : outer_(std::exchange(detail::this_thread().tag, nullptr)) {}
TagScope::~TagScope() { detail::this_thread().tag = outer_; }

Allocator::Allocator(const Options& options)
    : Allocator(std::make_unique<Facade>(options, nullptr)) {}

Allocator::Allocator(std::unique_ptr<Facade> facade) : facade_(std::move(facade)) {
  detail::watch_forks(facade_);
}

Allocator::~Allocator() { detail::stop_watching_forks(facade_); }

Allocator& Allocator::global() { return detail::global_allocator(); }

[[gnu::flatten]] void* Allocator::allocate(Place place, std::size_t bytes, StreamRef stream) {
  detail::Missed missed = nullptr;
  if (place.kind == Place::Kind::kGpu && place.device >= 0 && stream.handle() != nullptr) {
    const detail::Registration* registration = Access::registration(stream);
    void* pointer = nullptr;
    if (registration == nullptr) {
      pointer = facade_->try_allocate(bytes, stream.handle(), place.device, missed);
    } else if (&registration->facade == facade_.get() && registration->device == place.device) {
      pointer = Facade::try_allocate(bytes, *registration, missed);
    }
    if (pointer != nullptr) return pointer;
  }
  return facade_->allocate(place, bytes, stream, {}, missed);
}

void* Allocator::allocate(Place place, std::size_t bytes, StreamRef stream,
                          const Attributes& attributes) {
  return facade_->allocate(place, bytes, stream, attributes);
}

[[gnu::flatten]] void Allocator::deallocate(void* pointer, StreamRef stream) {
  detail::Missed missed = nullptr;
  if (const detail::Registration* registration = Access::registration(stream)) {
    if (&registration->facade == facade_.get() &&
        Facade::try_free(pointer, *registration, missed)) {
      return;
    }
  } else if (stream.handle() != nullptr && pointer != nullptr) {
    if (facade_->try_free(pointer, stream.handle(), missed)) return;
  }
  facade_->deallocate(pointer, stream, detail::kAnyPlace, missed);
}

void Allocator::deallocate(void* pointer, StreamRef stream, std::nothrow_t /*tag*/) noexcept {
  try {
    deallocate(pointer, stream);
  } catch (const std::exception& error) {
    detail::log(LogLevel::kWarning, std::string("A block could not be freed. ") + error.what());
  }
}

void Allocator::record_stream(const void* pointer, StreamRef stream) {
  facade_->record_stream(pointer, stream);
}

std::size_t Allocator::trim() { return facade_->trim(std::nullopt); }
std::size_t Allocator::trim(Place place) { return facade_->trim(place); }

void Allocator::sleep(std::optional<std::string_view> tag, SleepBytes bytes) {
  detail::sleep_tags(*facade_, tag, bytes);
}

void Allocator::wake(std::optional<std::string_view> tag, HostCopy copy) {
  detail::wake_tags(*facade_, tag, copy);
}

std::vector<TagStats> Allocator::tag_stats() const {
  std::vector<TagStats> all;
  for (const detail::Tag* tag : facade_->router().tags().all()) all.push_back(facade_->stats(*tag));
  return all;
}

std::optional<BlockInfo> Allocator::find(const void* pointer) const {
  return facade_->find(pointer);
}

Stats Allocator::stats(Place place) const { return facade_->stats(place); }
void Allocator::reset_peaks(Place place) { facade_->reset_peaks(place); }
std::uint64_t Allocator::check() { return facade_->debug().verify(); }

void Allocator::set_limit(Place place, std::size_t bytes) {
  facade_->router().account(place).set_limit(bytes);
}

void Allocator::refill(const BlockInfo& part, StreamRef stream) {
  facade_->debug().refill(part, stream);
}

void Allocator::enable_peer_access(int device, int peer) {
  facade_->router().devices().enable_peer_access(device, peer);
}

void Allocator::share_graph_pool(StreamRef stream, std::uint64_t pool) {
  facade_->router().devices().streams().share_graph_pool(stream.handle(), pool);
}

std::uint64_t Allocator::add_hook(Hook hook) {
  std::uint64_t id = 0;
  facade_->settings().change(
      [&](detail::Settings& settings) { id = settings.hooks.add(std::move(hook)); });
  return id;
}

void Allocator::remove_hook(std::uint64_t id) {
  facade_->settings().change([&](detail::Settings& settings) { settings.hooks.remove(id); });
}

void Allocator::set_out_of_memory_callback(OutOfMemoryCallback callback) {
  facade_->settings().change(
      [&](detail::Settings& settings) { settings.on_out_of_memory = std::move(callback); });
}

Options Allocator::options() const { return facade_->settings().get()->options; }

void Allocator::set_option(std::string_view name, std::string_view value) {
  facade_->settings().change([&](detail::Settings& settings) {
    const std::string before = settings.options.get(name);
    settings.options.set(name, value);
    if (settings.options.get(name) != before && !detail::is_runtime_option(name)) {
      detail::fail(
          detail::Status::kInvalidValue,
          std::string(name) + " cannot change once the allocator exists; it stays " + before);
    }
  });
}

}  // namespace strata
