#include "heap.h"

#include <pthread.h>

#include "blas_workspace.h"
#include "history.h"

namespace strata::pytorch {
namespace {

thread_local bool thread_is_exiting = false;

class Torch final : public detail::Framework {
 public:
  // PyTorch's record of a thread's streams is destroyed before the statics that hold tensors.
  std::optional<detail::TensorStream> current_stream(int device) override {
    struct Watch {
      ~Watch() { thread_is_exiting = true; }
    };
    if (thread_is_exiting) return std::nullopt;
    const auto stream = c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(device));
    thread_local const Watch watch;  // Made after that record, and so destroyed before it.
    return to_strata(stream);
  }

  bool reuses_within_captures() override {
    return caching::CUDAAllocatorConfig::graph_capture_record_stream_reuse();
  }

  // Such as tensors that other processes have let go.
  bool free_spare_tensors() override {
    bool freed = false;
    for (const auto& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
      freed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    }
    return freed;
  }

  bool is_allocating_own_state(std::size_t bytes) override { return is_blas_workspace(bytes); }

  void pool_has_grown(const TensorSegment& added) override {
    history_of(added.place).note_pool_segment(added, true);
  }
  void pool_will_shrink(const TensorSegment& leaving) override {
    history_of(leaving.place).note_pool_segment(leaving, false);
  }
};

Torch& torch_framework() {
  static auto* const framework = new Torch;
  return *framework;
}

}  // namespace

detail::TensorHeap& heap() {
  static detail::TensorHeap* const instance = [] {
    auto made = detail::make_tensor_heap(Allocator::global(), torch_framework());
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
    return made.release();
  }();
  return *instance;
}

void watch_for_thread_exit(int device) { torch_framework().current_stream(device); }

}  // namespace strata::pytorch

/// Returns null, or the reason why Strata could not become PyTorch's allocator.
extern "C" STRATA_API const char* strata_torch_install() noexcept {
  using namespace strata::pytorch;
  static std::string reason;
  try {
    if (caching::name() == "strata") return nullptr;
    if (caching::get()->initialized() && caching::name() == "native") {
      return "PyTorch has already started CUDA";
    }
    strata::Allocator::global();  // Bad options are an error now, and not at the first tensor.
    caching::CUDAAllocator* allocator = make_device_allocator(*caching::get());
    caching::allocator.store(allocator);
    c10::SetAllocator(c10::kCUDA, allocator, kHighestPriority);
    install_pinned_allocator();
    return nullptr;
  } catch (const std::exception& error) {
    reason = error.what();
    return reason.c_str();
  }
}
