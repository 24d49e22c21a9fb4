#include "cli/hunt/program/captured_run.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/child_process.h"
#include "base/descendants.h"
#include "cli/hunt/search/subject.h"

namespace strata::detail::hunting {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kErrorTailBytes = 2000;
constexpr std::size_t kChunkBytes = 65536;
constexpr int kLargeBytes = 1 << 20;
/// For output to follow the exit of the first process.
constexpr Seconds kWaitForOutput{2};

/// For a launcher to stop its ranks.
constexpr Seconds kGrace{2};

volatile std::sig_atomic_t interrupted = 0;

/// A program in a process group of its own. A rank that is left running would hold the GPU and
/// disturb the next run, so all that the program started ends with this object.
class RunningProgram {
 public:
  RunningProgram(const RunRequest& request, const std::array<Descriptor, 3>& streams) {
    if (!request.spares_descendants) descendants_.emplace();
    leader_ = start_child({.command = request.command,
                           .environment = request.environment,
                           .streams = {streams[0].get(), streams[1].get(), streams[2].get()},
                           .isolation = Isolation::kOwnGroup});
  }
  RunningProgram(const RunningProgram&) = delete;
  RunningProgram& operator=(const RunningProgram&) = delete;

  ~RunningProgram() {
    const bool is_running = !ending();
    if (is_running) killpg(leader_, SIGTERM);
    for (const auto start = Clock::now(); !ending() && Clock::now() - start < kGrace;) usleep(2000);
    if (is_running || descendants_) killpg(leader_, SIGKILL);
    kill_and_reap(leader_);
    if (descendants_) descendants_->kill_all();
  }

  /// Of the first process.
  [[nodiscard]] std::optional<Ending> ending() const {
    const std::optional<ChildEnd> end = peek_if_ended(leader_);
    if (!end) return std::nullopt;
    if (end->signal != 0) return Ending{Ending::Kind::kSignalled, end->signal};
    return Ending{Ending::Kind::kExited, end->status};
  }

 private:
  std::optional<Descendants> descendants_;
  pid_t leader_ = 0;
};

void read_some(Descriptor& source, std::string& text) {
  std::array<char, kChunkBytes> chunk;
  const ssize_t length = read(source.get(), chunk.data(), chunk.size());
  if (length > 0) {
    // To grow is to hold two copies for a moment. Room that is never written takes no memory.
    if (text.size() > kLargeBytes) text.reserve(kMaxOutputBytes + kChunkBytes);
    text.append(chunk.data(), length);
  } else if (length == 0 || errno != EINTR) {
    source = Descriptor();
  }
}

/// Keeps whole lines where it can.
void keep_tail(std::string& text) {
  if (text.size() <= kErrorTailBytes) return;
  const std::size_t start = text.size() - kErrorTailBytes;
  const std::size_t line_end = text.find('\n', start);
  text.erase(0, line_end < text.size() - 1 ? line_end + 1 : start);
}

void stop_if_interrupted() {
  if (interrupted != 0) throw HuntStopped("the hunt was interrupted.");
}

}  // namespace

CapturedRun run_captured(const RunRequest& request) {
  stop_if_interrupted();
  Pipe output = Pipe::open();
  Pipe error = Pipe::open();
  const Clock::time_point start = Clock::now();
  const RunningProgram job(
      request, {request.input != nullptr ? request.input->rewind() : Pipe::open().reader,
                std::move(output.writer), std::move(error.writer)});
  CapturedRun result;
  std::optional<Ending> ending;
  for (;;) {
    stop_if_interrupted();
    const Seconds elapsed = Clock::now() - start;
    if (!ending) {
      ending = job.ending();
      result.elapsed = elapsed;
    }
    const bool is_drained = !output.reader && !error.reader;
    if (ending && (is_drained || elapsed > result.elapsed + kWaitForOutput)) break;
    if (!ending && request.timeout && elapsed > *request.timeout) {
      ending = {Ending::Kind::kTimedOut};
      break;
    }
    if (result.output.size() > kMaxOutputBytes) {
      ending = {Ending::Kind::kFlooded};
      break;
    }

    std::array<pollfd, 3> waits{
        {{output.reader.get(), POLLIN, 0}, {error.reader.get(), POLLIN, 0}}};
    waits[2] = request.input != nullptr ? request.input->waits_for() : pollfd{-1, 0, 0};
    if (poll(waits.data(), waits.size(), is_drained ? 1 : 20) <= 0) continue;
    if (waits[0].revents != 0) read_some(output.reader, result.output);
    if (waits[1].revents != 0) read_some(error.reader, result.error_tail);
    if (waits[2].revents != 0 && request.input != nullptr) request.input->advance();
    keep_tail(result.error_tail);
  }
  result.ending = *ending;
  return result;
}

void prepare_to_run_children() {
  // Handlers, unlike SIG_IGN, are not passed on to the program. What nohup ignores stays ignored.
  const auto handle = [](int signal, void (*handler)(int)) {
    if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handle(signal, [](int) { interrupted = 1; });
  handle(SIGPIPE, [](int) {});
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.

  // Left to itself, glibc moves blocks of up to 32 MiB to its heap, and keeps them once freed.
  mallopt(M_MMAP_THRESHOLD, kLargeBytes);

  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
}

}  // namespace strata::detail::hunting
