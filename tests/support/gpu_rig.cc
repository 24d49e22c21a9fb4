// The rig on a real GPU. It uses the CUDA runtime, as most applications do.
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "platform/backend.h"
#include "support/gpu_kernels.h"
#include "support/rig_fixture.h"

namespace strata::test {
namespace {

// Loading a kernel lazily waits for running ones, and streams that share a hardware queue wait for
// each other. Either would make a held stream stop the rest. CUDA reads these when it starts.
// NOLINTBEGIN(concurrency-mt-unsafe): before main
[[maybe_unused]] const int kEagerLoading = setenv("CUDA_MODULE_LOADING", "EAGER", 1);
[[maybe_unused]] const int kSeparateQueues = setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
// NOLINTEND(concurrency-mt-unsafe)

// compute-sanitizer runs one kernel at a time, so under it a held stream stops all the others.
// Holds then have to end by themselves.
bool kernels_take_turns() { return number_from_environment("STRATA_TEST_SERIAL_KERNELS", 0) != 0; }
std::uint64_t hold_timeout_ms() { return kernels_take_turns() ? 300 : 10'000; }

void expect_cuda(cudaError_t error, const char* action) {
  if (error != cudaSuccess) ADD_FAILURE() << action << ": " << cudaGetErrorName(error);
}

cudaGraphExec_t executable_of(GraphId graph) {
  return static_cast<cudaGraphExec_t>(detail::pointer_to(graph));
}

class GpuRig final : public Rig {
 public:
  GpuRig() : Rig(detail::open_backend({})) { use_device(0); }

  ~GpuRig() override {
    clean_up();
    drop_mailbox();
    cudaGetLastError();  // One test's expected error must not reach the next.
  }

  void use_device(int device) override {
    expect_cuda(cudaSetDevice(device), "cudaSetDevice");
    if (mailbox_ != nullptr) return;
    void* memory = nullptr;
    ASSERT_EQ(cudaHostAlloc(&memory, sizeof(Mailbox), cudaHostAllocPortable | cudaHostAllocMapped),
              cudaSuccess);
    mailbox_ = static_cast<Mailbox*>(std::memset(memory, 0, sizeof(Mailbox)));
  }

  std::size_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    expect_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  bool is_idle(StreamHandle stream) override { return cudaStreamQuery(stream) == cudaSuccess; }

  void write(StreamHandle stream, void* pointer, std::size_t bytes, std::uint32_t seed) override {
    expect_cuda(launch_write(stream, pointer, bytes, seed), "launch write");
  }

  void verify(StreamHandle stream, const void* pointer, std::size_t bytes,
              std::uint32_t seed) override {
    expect_cuda(launch_verify(stream, pointer, bytes, seed, mailbox_), "launch verify");
  }

  std::uint64_t take_mismatches() override {
    const std::uint32_t mismatched = mailbox_->mismatched;
    if (mismatched != 0) mailbox_->mismatched = 0;
    return mismatched;
  }

  void begin_capture(StreamHandle stream, CaptureMode mode) override {
    expect_cuda(cudaStreamBeginCapture(stream, static_cast<cudaStreamCaptureMode>(mode)),
                "cudaStreamBeginCapture");
  }

  void launch(GraphId graph, StreamHandle stream) override {
    expect_cuda(cudaGraphLaunch(executable_of(graph), stream), "cudaGraphLaunch");
  }

 private:
  StreamHandle do_create_stream(StreamKind kind) override {
    StreamHandle stream = nullptr;
    const unsigned flags = kind == StreamKind::kBlocking ? 0 : cudaStreamNonBlocking;
    expect_cuda(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreate");
    return stream;
  }

  HoldId do_hold(StreamHandle stream) override {
    const std::size_t slot = ++last_hold_ % Mailbox::kHolds;
    mailbox_->released[slot] = 0;
    expect_cuda(launch_hold(stream, mailbox_, slot, hold_timeout_ms()), "launch hold");
    return last_hold_;
  }

  void do_release(HoldId hold) override { mailbox_->released[hold % Mailbox::kHolds] = 1; }

  GraphId do_end_capture(StreamHandle stream) override {
    cudaGraph_t graph = nullptr;
    const cudaError_t error = cudaStreamEndCapture(stream, &graph);
    if (error != cudaErrorStreamCaptureInvalidated) expect_cuda(error, "cudaStreamEndCapture");
    if (error != cudaSuccess) return 0;
    cudaGraphExec_t executable = nullptr;
    expect_cuda(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
    expect_cuda(cudaGraphDestroy(graph), "cudaGraphDestroy");
    return detail::address_of(executable);
  }

  void do_destroy_graph(GraphId graph) override {
    expect_cuda(cudaGraphExecDestroy(executable_of(graph)), "cudaGraphExecDestroy");
  }

  void do_reset_device() override {
    drop_mailbox();
    expect_cuda(cudaDeviceReset(), "cudaDeviceReset");
  }

  void drop_mailbox() {
    EXPECT_TRUE(mailbox_->hold_timed_out == 0 || kernels_take_turns())
        << "something waited for a held stream";
    EXPECT_EQ(take_mismatches(), 0U) << "kernels found corrupt data";
    expect_cuda(cudaFreeHost(std::exchange(mailbox_, nullptr)), "cudaFreeHost");
  }

  Mailbox* mailbox_ = nullptr;
  HoldId last_hold_ = 0;  ///< Under the base class's lock.
};

}  // namespace

const std::string& why_no_gpu() {
  static const std::string reason = [] {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    return error == cudaSuccess ? std::string() : std::string("no GPU: ") + cudaGetErrorName(error);
  }();
  return reason;
}

std::unique_ptr<Rig> make_gpu_rig() { return std::make_unique<GpuRig>(); }

}  // namespace strata::test
