#include "checks/trace_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "allocators/tags/tag_heap.h"
#include "base/percent_encoding.h"

namespace strata::detail {
namespace {

constexpr const char* kHeader =
    "Thread,Time,Action,Pointer,Size,Stream,Place,Reserved,Site,Stack,Tag,Resident,Sleeping,"
    "Version\n";
constexpr std::array kActions{"allocate", "allocate failure", "free", "record_stream"};

/// The first process to allocate gets the name as it is. Another gets NAME.<pid>.EXTENSION.
OutputFile claim(const std::string& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail_to_create(path);
  if (!S_ISREG(status.st_mode)) return {std::move(file), path};

  const bool in_use = !try_to_lock(file);
  const bool in_job = std::getenv(kJobVariable) != nullptr;
  if (!in_use && !(in_job && lseek(file.get(), 0, SEEK_END) > 0)) {
    if (ftruncate(file.get(), 0) != 0) fail_to_create(path);
    return {std::move(file), path};
  }
  const std::string_view name = base_name(path);
  const std::size_t dot = name.rfind('.');
  const std::string extension(dot == 0 || dot == std::string_view::npos ? "" : name.substr(dot));
  return OutputFile::for_this_process(path.substr(0, path.size() - extension.size()) + ".",
                                      extension);
}

/// A pipe that loses its reader, and a file that reaches the limit on size, raise a fatal signal.
bool can_raise_signal(const std::string& path) {
  struct stat status {};
  rlimit limit{};
  return stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
         getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/// Returns false if the write failed.
bool append_without_signal(OutputFile& file, std::string_view record) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const std::uint64_t size = file.size();
  file.append(record);
  const bool written = file.size() != size;
  constexpr timespec kAtOnce{};
  if (!written) sigtimedwait(&signals, nullptr, &kAtOnce);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return written;
}

/// The thread, and the time of day in UTC.
std::string stamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%ld,%02ld:%02ld:%02ld.%06ld", syscall(SYS_gettid),
                now.tv_sec / 3600 % 24, now.tv_sec / 60 % 60, now.tv_sec % 60, now.tv_nsec / 1000);
  return text.data();
}

/// From the comma before Tag to the end of the row. The prefix keeps a spreadsheet from taking a
/// name for a number or a formula.
std::string last_cells(const Tag* tag, const TagHeap* heap) {
  std::string cells = tag != nullptr ? ",tag:" + percent_encoded(*tag->name(), "/._+-") : ",";
  if (heap == nullptr) return cells + (tag != nullptr ? ",0,0,2\n" : ",,,2\n");
  return cells + "," + std::to_string(heap->pages().resident_bytes()) + "," +
         std::to_string(heap->pages().sleeping_bytes()) + ",2\n";
}

}  // namespace

// A file system with no locks counts as free.
bool try_to_lock(const Descriptor& trace) {
  return flock(trace.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void TraceWriter::open() {
  if (path_.empty()) return;
  const std::lock_guard lock(mutex_);
  if (opened_) return;
  file_ = claim(path_);
  can_signal_ = can_raise_signal(path_);
  append(kHeader);
  opened_ = true;
}

void TraceWriter::append(std::string_view record) {
  if (!can_signal_) return file_.append(record);
  can_signal_ = append_without_signal(file_, record);  // A file that has failed is closed.
}

void TraceWriter::add(Action action, const TrackedBlock& block, StreamHandle stream) {
  if (path_.empty()) return;
  const bool failed = action == Action::kAllocateFailure;
  std::string row = std::string(",") + kActions.at(static_cast<std::size_t>(action));
  row += "," + (failed ? "(nil)" : format_address(block.range.address));
  row += "," + std::to_string(block.range.bytes);
  row += "," + (stream == nullptr ? "0" : format_address(address_of(stream)));
  row += "," + block.place_name() + ",";
  if (block.pool != nullptr && block.exists()) {
    row += std::to_string(block.pool->account().reserved());
  }
  const Site* site = failed || action == Action::kAllocate ? block.allocated_at : nullptr;
  row += site != nullptr ? ",0x" + format_site(site->id) + "," : ",,";

  const std::string ending =
      last_cells(block.tag, block.tag != nullptr && block.exists() ? block.tag_heap : nullptr);

  const std::lock_guard lock(mutex_);
  if (site != nullptr && described_.insert(site).second) row += encode_stack(site->stack);
  append(stamp() + row + ending);
}

void TraceWriter::add_move(const TagHeap& heap) {
  if (path_.empty()) return;
  const std::string row =
      std::string(heap.pages().is_awake() ? ",wake" : ",sleep") + ",(nil)," +
      std::to_string(heap.pages().copied_bytes()) + ",0," + to_string(heap.account().place()) +
      "," + std::to_string(heap.account().reserved()) + ",," + last_cells(&heap.tag(), &heap);
  const std::lock_guard lock(mutex_);
  append(stamp() + row);
}

}  // namespace strata::detail
