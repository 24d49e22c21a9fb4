// strata.h, over the global allocator. No exception leaves this file.
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/fork_handlers.h"
#include "facade/api/stat_names.h"
#include "facade/facade.h"
#include "facade/instances.h"
#include "facade/sharing/sharing.h"
#include "facade/sleep/moves.h"
#include "flags/process_options.h"
#include "strata/strata.h"

namespace {

namespace sharing = strata::detail::sharing;
using strata::Place;
using strata::StreamRef;
using strata::detail::Access;
using strata::detail::address_of;
using strata::detail::Facade;
using strata::detail::fail;
using strata::detail::global_allocator;
using strata::detail::Missed;
using strata::detail::Router;
using strata::detail::stat_named;
using strata::detail::Status;

// Each thread's latest message is on the heap: the library's thread-local variables must fit the
// few hundred bytes that dlopen() has spare. A key outlives thread_local objects, which may still
// call.
constinit std::optional<pthread_key_t> last_error_key;

[[gnu::constructor(strata::detail::kFirstConstructor)]] void make_last_error_key() {
  pthread_key_t key = 0;
  if (pthread_key_create(&key, std::free) == 0) last_error_key = key;
}

cudaError_t remember(int code, const char* message) noexcept {
  if (const auto key = last_error_key) {
    void* earlier = pthread_getspecific(*key);
    char* copy = strdup(message);
    // NOLINTNEXTLINE(*-no-malloc): a key's destructor is a C function.
    std::free(pthread_setspecific(*key, copy) == 0 ? earlier : copy);
  }
  return static_cast<cudaError_t>(code);
}

template <typename Call>
cudaError_t catching(Call call) noexcept {
  try {
    call();
    return cudaSuccess;
  } catch (const strata::Error& error) {
    return remember(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return remember(cudaErrorMemoryAllocation, "The host is out of memory");
  } catch (const std::exception& error) {
    return remember(cudaErrorUnknown, error.what());
  } catch (...) {
    return remember(cudaErrorUnknown, "A hook or callback threw an exception");
  }
}

template <typename T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) fail(Status::kInvalidValue, std::string("`") + name + "` is null");
  return *argument;
}

Facade& facade() { return Access::facade(global_allocator()); }

Place to_place(int place) {
  if (place == STRATA_PLACE_CPU) return Place::cpu();
  return place == STRATA_PLACE_PINNED ? Place::pinned() : Place::gpu(place);
}

int from_place(Place place) {
  if (place.kind == Place::Kind::kGpu) return place.device;
  return place.kind == Place::Kind::kCpu ? STRATA_PLACE_CPU : STRATA_PLACE_PINNED;
}

// The result is null on every failure. Kept out of line so that the fast path needs little stack.
[[gnu::noinline]] cudaError_t allocate_on_gpu(void** pointer, std::size_t bytes, StreamRef stream,
                                              const strata::Attributes& attributes = {},
                                              Missed missed = nullptr) noexcept {
  return catching([&] {
    required(pointer, "pointer") = nullptr;
    if (bytes == 0) return;
    *pointer = facade().allocate_validated(Place::gpu(Router::kStreamsDevice), bytes, stream,
                                           attributes, missed);
  });
}

cudaError_t allocate_on_host(void** pointer, std::size_t bytes, Place place,
                             unsigned flags = 0) noexcept {
  return catching([&] {
    required(pointer, "pointer") = nullptr;
    if (bytes != 0) *pointer = facade().allocate(place, bytes, {}, {.host_flags = flags});
  });
}

cudaError_t allocate_async(void** pointer, std::size_t bytes, StreamRef stream) noexcept {
  Missed missed = nullptr;
  if (pointer != nullptr) [[likely]] {
    *pointer = nullptr;
    const cudaError_t status = catching([&] {
      *pointer = facade().try_allocate(bytes, stream.handle(), Router::kStreamsDevice, missed);
    });
    if (*pointer != nullptr || status != cudaSuccess) [[likely]] {
      return status;
    }
  }
  return allocate_on_gpu(pointer, bytes, stream, {}, missed);
}

cudaError_t free_async(void* pointer, StreamRef stream) noexcept {
  if (pointer == nullptr) return cudaSuccess;
  return catching([&] {
    Facade& global = facade();
    Missed missed = nullptr;
    if (global.try_free(pointer, stream.handle(), missed)) return;
    global.deallocate_any(pointer, stream, strata::detail::kAnyPlace, missed);
  });
}

cudaError_t free_in(void* pointer, strata::PlaceSet accepted) noexcept {
  if (pointer == nullptr) return cudaSuccess;
  return catching([&] { facade().deallocate_any(pointer, {}, accepted); });
}

std::optional<std::string_view> tag_or_all(const char* tag) {
  return tag != nullptr ? std::optional<std::string_view>(tag) : std::nullopt;
}

}  // namespace

cudaError_t strata_malloc(void** pointer, size_t bytes) {
  return allocate_on_gpu(pointer, bytes, {});
}

cudaError_t strata_malloc_pitch(void** pointer, size_t* pitch, size_t width_bytes, size_t height) {
  const cudaError_t status = catching([&] {
    required(pointer, "pointer") = nullptr;
    required(pitch, "pitch") = 0;
  });
  if (status != cudaSuccess || width_bytes == 0 || height == 0) return status;
  // An overflow becomes a size that can never fit.
  const size_t row = strata::detail::round_up(width_bytes, strata::kMinAlignment);
  size_t bytes = 0;
  if (row < width_bytes || __builtin_mul_overflow(row, height, &bytes)) bytes = SIZE_MAX;
  const cudaError_t result = allocate_on_gpu(pointer, bytes, {});
  if (result == cudaSuccess) *pitch = row;
  return result;
}

cudaError_t strata_malloc_unpooled(void** pointer, size_t bytes) {
  return allocate_on_gpu(pointer, bytes, {}, {.unpooled = true});
}

cudaError_t strata_malloc_managed(void** pointer, size_t bytes, unsigned flags) {
  return catching([&] {
    required(pointer, "pointer") = nullptr;
    if (bytes == 0) return;
    Facade& global = facade();
    *pointer = global.allocate_managed(bytes, flags);
    if (*pointer == nullptr) *pointer = global.allocate_managed_in_driver(bytes, flags);
  });
}

cudaError_t strata_free(void* pointer) { return free_in(pointer, {.cpu = false, .pinned = false}); }

[[gnu::flatten]] cudaError_t strata_malloc_async(void** pointer, size_t bytes,
                                                 cudaStream_t stream) {
  return allocate_async(pointer, bytes, {stream, false});
}

cudaError_t strata_malloc_async_ptsz(void** pointer, size_t bytes, cudaStream_t stream) {
  return strata_malloc_async(pointer, bytes, StreamRef(stream, true).handle());
}

[[gnu::flatten]] cudaError_t strata_free_async(void* pointer, cudaStream_t stream) {
  return free_async(pointer, {stream, false});
}

cudaError_t strata_free_async_ptsz(void* pointer, cudaStream_t stream) {
  return strata_free_async(pointer, StreamRef(stream, true).handle());
}

cudaError_t strata_malloc_host(void** pointer, size_t bytes) {
  return strata_host_alloc(pointer, bytes, 0);
}

cudaError_t strata_host_alloc(void** pointer, size_t bytes, unsigned flags) {
  return allocate_on_host(pointer, bytes, Place::pinned(), flags);
}

cudaError_t strata_free_host(void* pointer) {
  return free_in(pointer, {.cpu = false, .gpu = false});
}

cudaError_t strata_malloc_cpu(void** pointer, size_t bytes) {
  return allocate_on_host(pointer, bytes, Place::cpu());
}

cudaError_t strata_free_cpu(void* pointer) {
  return free_in(pointer, {.pinned = false, .gpu = false});
}

cudaError_t strata_record_stream(const void* pointer, cudaStream_t stream) {
  return catching([&] { facade().record_stream(pointer, {stream, false}); });
}

cudaError_t strata_record_stream_ptsz(const void* pointer, cudaStream_t stream) {
  return strata_record_stream(pointer, StreamRef(stream, true).handle());
}

cudaError_t strata_share_graph_pool(cudaStream_t capturing_stream, uint64_t pool) {
  return catching([&] { global_allocator().share_graph_pool({capturing_stream, false}, pool); });
}

cudaError_t strata_share_graph_pool_ptsz(cudaStream_t capturing_stream, uint64_t pool) {
  return strata_share_graph_pool(StreamRef(capturing_stream, true).handle(), pool);
}

cudaError_t strata_enable_peer_access(int device, int peer) {
  return catching([&] { global_allocator().enable_peer_access(device, peer); });
}

cudaError_t strata_export(const void* pointer, size_t bytes, strata_ipc_handle* handle) {
  return catching([&] {
    required(handle, "handle") = {};
    const sharing::Handle made = sharing::export_range({address_of(pointer), bytes});
    std::ranges::copy(made.memory.bytes, handle->bytes);
    handle->offset = made.offset;
  });
}

cudaError_t strata_import(const strata_ipc_handle* handle, void** pointer) {
  return catching([&] {
    required(pointer, "pointer") = nullptr;
    sharing::Handle wanted{.offset = required(handle, "handle").offset};
    std::ranges::copy(handle->bytes, wanted.memory.bytes.begin());
    *pointer = strata::detail::pointer_to(sharing::import_range(wanted).address);
  });
}

cudaError_t strata_close_import(void* pointer) {
  return catching([&] {
    if (pointer == nullptr || sharing::close_import(address_of(pointer))) return;
    fail(Status::kInvalidValue,
         strata::detail::format_address(address_of(pointer)) + " is not an open import");
  });
}

cudaError_t strata_trim() {
  return catching([] {
    sharing::unmap_closed_imports();
    global_allocator().trim();
  });
}

cudaError_t strata_set_tag(const char* tag, const char** previous) {
  return catching([&] {
    const strata::detail::TagName outer =
        std::exchange(strata::detail::this_thread().tag,
                      tag != nullptr ? strata::detail::tag_named(tag) : nullptr);
    if (previous != nullptr) *previous = outer != nullptr ? outer->c_str() : nullptr;
  });
}

cudaError_t strata_sleep(const char* tag, int keep) {
  using strata::SleepBytes;
  return catching([&] {
    global_allocator().sleep(tag_or_all(tag), keep != 0 ? SleepBytes::kKeep : SleepBytes::kDrop);
  });
}

cudaError_t strata_wake(const char* tag, int keep_host_copy) {
  using strata::HostCopy;
  return catching([&] {
    global_allocator().wake(tag_or_all(tag),
                            keep_host_copy != 0 ? HostCopy::kKeep : HostCopy::kRelease);
  });
}

cudaError_t strata_get_tag_name(size_t index, const char** tag) {
  return catching([&] {
    required(tag, "tag") = nullptr;
    const auto all = facade().router().tags().all();
    if (index < all.size()) *tag = all[index]->name()->c_str();
  });
}

cudaError_t strata_get_tag_stat(const char* tag, const char* name, uint64_t* value) {
  return catching([&] {
    const strata::detail::Tag& found = existing_tag(facade(), &required(tag, "tag"));
    required(value, "value") = stat_named(facade().stats(found), &required(name, "name"));
  });
}

cudaError_t strata_find(const void* pointer, void** base, size_t* bytes, int* place) {
  return catching([&] {
    const auto block = global_allocator().find(pointer);
    if (!block) {
      fail(Status::kInvalidValue,
           strata::detail::format_address(address_of(pointer)) + " is in no live block");
    }
    if (base != nullptr) *base = block->address;
    if (bytes != nullptr) *bytes = block->bytes;
    if (place != nullptr) *place = from_place(block->place);
  });
}

cudaError_t strata_get_stat(int place, const char* name, uint64_t* value) {
  return catching([&] {
    required(value, "value") =
        stat_named(global_allocator().stats(to_place(place)), &required(name, "name"));
  });
}

cudaError_t strata_reset_peaks(int place) {
  return catching([&] { global_allocator().reset_peaks(to_place(place)); });
}

cudaError_t strata_check(uint64_t* findings) {
  return catching([&] {
    const std::uint64_t count = global_allocator().check();
    if (findings != nullptr) *findings = count;
  });
}

cudaError_t strata_set_option(const char* name, const char* value) {
  return catching([&] {
    strata::detail::set_global_option(&required(name, "name"), &required(value, "value"));
  });
}

cudaError_t strata_get_option(const char* name, char* value, size_t capacity) {
  return catching([&] {
    const strata::Allocator* made = strata::detail::global_instance.load();
    const strata::Options now = made != nullptr ? made->options() : strata::Options::from_process();
    const std::string text = now.get(&required(name, "name"));
    if (text.size() >= capacity) {
      fail(Status::kInvalidValue, "The value needs " + std::to_string(text.size() + 1) + " bytes");
    }
    std::copy_n(text.c_str(), text.size() + 1, &required(value, "value"));
  });
}

cudaError_t strata_add_hook(strata_hook hook, void* user_data, uint64_t* id) {
  return catching([&] {
    required(hook, "hook");
    const std::uint64_t added = global_allocator().add_hook([=](const strata::Allocation& made) {
      hook(made.block.address, made.block.bytes, from_place(made.block.place), made.stream,
           user_data);
    });
    if (id != nullptr) *id = added;
  });
}

cudaError_t strata_remove_hook(uint64_t id) {
  return catching([&] { global_allocator().remove_hook(id); });
}

cudaError_t strata_set_out_of_memory_callback(strata_out_of_memory_callback callback,
                                              void* user_data) {
  return catching([&] {
    strata::OutOfMemoryCallback wrapped;
    if (callback != nullptr) {
      wrapped = [=](Place place, std::size_t bytes) {
        return callback(from_place(place), bytes, user_data) != 0;
      };
    }
    global_allocator().set_out_of_memory_callback(std::move(wrapped));
  });
}

const char* strata_last_error() {
  const auto key = last_error_key;
  const void* message = key ? pthread_getspecific(*key) : nullptr;
  return message != nullptr ? static_cast<const char*>(message) : "";
}
