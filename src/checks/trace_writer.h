// Writes --trace_file, a row at a time. docs/traces.md has the format. Thread-safe.
#pragma once

#include <mutex>
#include <string>
#include <unordered_set>

#include "checks/tracked_block.h"
#include "sites/output_file.h"

namespace strata::detail {

/// Set in the processes of one job. A trace that is already there is then a sibling's, not an
/// earlier run's.
inline constexpr const char* kJobVariable = "STRATA_JOB";

/// False if another process is writing the trace. The lock lasts until the file is closed.
bool try_to_lock(const Descriptor& trace);

class TraceWriter {
 public:
  enum class Action : std::uint8_t { kAllocate, kAllocateFailure, kFree, kRecordStream };

  /// With an empty `path` it does nothing.
  explicit TraceWriter(std::string path) : path_(std::move(path)) {}

  /// Creates the file at the first call, so a process that allocates nothing leaves none. Throws
  /// Error.
  void open();
  void add(Action action, const TrackedBlock& block, StreamHandle stream);
  /// A sleep or a wake, whichever the heap has just had.
  void add_move(const TagHeap& heap);

 private:
  void append(std::string_view record);

  const std::string path_;
  std::mutex mutex_;
  bool opened_ = false;
  bool can_signal_ = false;
  OutputFile file_;
  std::unordered_set<const Site*> described_;
};

}  // namespace strata::detail
