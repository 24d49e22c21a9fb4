#include "base/thread_record.h"

#include <pthread.h>

#include <mutex>

#include "base/fork_handlers.h"

namespace strata::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadRecord* current_record = nullptr;

namespace {

// None of these has a destructor to run, so threads may come and go while the process exits.
constinit std::mutex records_mutex;
constinit ThreadRecord* unused_records = nullptr;
constinit std::size_t record_count = 0;
constinit pthread_key_t exit_key = 0;
constinit bool has_exit_key = false;

// A key's destructor runs after those of thread_local objects, which may still free memory.
void recycle(void* data) {
  auto* record = static_cast<ThreadRecord*>(data);
  current_record = nullptr;
  record->tag = nullptr;
  const std::lock_guard lock(records_mutex);
  record->next_unused = unused_records;
  unused_records = record;
}

[[gnu::constructor(kFirstConstructor)]] void watch_exits_and_forks() {
  has_exit_key = pthread_key_create(&exit_key, recycle) == 0;
  hold_across_forks<records_mutex>();
}

}  // namespace

ThreadRecord& claim_record() {
  const std::lock_guard lock(records_mutex);
  ThreadRecord* record = unused_records;
  if (record != nullptr) {
    unused_records = record->next_unused;
  } else {
    record = new ThreadRecord;
    record->index = record_count++;
  }
  if (has_exit_key) pthread_setspecific(exit_key, record);
  current_record = record;
  return *record;
}

}  // namespace strata::detail
