#include "facade/instances.h"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "checks/inspector.h"
#include "facade/facade.h"
#include "flags/process_options.h"

namespace strata::detail {

constinit std::atomic<Allocator*> global_instance{nullptr};

namespace {

constinit std::mutex global_mutex;
constinit std::mutex watched_mutex;

// Never destroyed: allocators may outlive every static.
std::vector<std::unique_ptr<Facade>*>& watched() {
  static auto* const facades = new std::vector<std::unique_ptr<Facade>*>;
  return *facades;
}

void before_fork() {
  global_mutex.lock();
  option_writer_mutex().lock();
  watched_mutex.lock();
  for (auto* facade : watched()) (*facade)->settings().fork_mutex().lock();
}

void after_fork_in_parent() {
  for (auto* facade : watched()) (*facade)->settings().fork_mutex().unlock();
  watched_mutex.unlock();
  option_writer_mutex().unlock();
  global_mutex.unlock();
}

void after_fork_in_child() {
  for (auto* facade : watched()) {
    // It stays for good, with whatever locks were held, and where a leak checker can see it.
    static auto* const abandoned = new std::vector<Facade*>;
    Facade* parents = abandoned->emplace_back(facade->release());
    *facade = parents->successor_in_child();
    parents->settings().fork_mutex().unlock();
  }
  watched_mutex.unlock();
  option_writer_mutex().unlock();
  global_mutex.unlock();
}

[[gnu::constructor]] void install_fork_handlers() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

constinit std::array<std::atomic<bool>, 2> inspects_at_exit{};  // For CPU memory, and for the rest.

void tell_inspectors(void (Inspector::*step)()) noexcept {
  try {
    const std::lock_guard lock(watched_mutex);
    for (auto* facade : watched()) {
      if (Inspector* inspector = (*facade)->debug().inspector()) (inspector->*step)();
    }
  } catch (const std::exception&) {
    // The process is ending, and its status is the program's to choose.
  }
}

// Another library's destructors may yet free blocks. A handler that is added now, on behalf of no
// library, runs after all of them.
[[gnu::destructor]] void report_leaks_last() {
  if (!inspects_at_exit[0] && !inspects_at_exit[1]) return;
  abi::__cxa_atexit([](void* /*unused*/) { tell_inspectors(&Inspector::report_leaks); }, nullptr,
                    nullptr);
}

}  // namespace

void inspect_at_exit(Place place) {
  std::atomic<bool>& done = inspects_at_exit.at(place.kind == Place::Kind::kCpu ? 0 : 1);
  if (!done && !done.exchange(true)) std::atexit([] { tell_inspectors(&Inspector::begin_exit); });
}

Allocator& make_global_instance() {
  const std::lock_guard lock(global_mutex);
  if (global_instance.load() == nullptr) {
    global_instance = new Allocator(Options::from_process());
    set_option_listener([](std::string_view name, std::string_view value) {
      global_instance.load()->set_option(name, value);
    });
  }
  return *global_instance.load();
}

void set_global_option(std::string_view name, std::string_view value) {
  const std::lock_guard lock(global_mutex);
  set_process_option(name, value, OptionSource::kProgram);
}

void watch_forks(std::unique_ptr<Facade>& facade) {
  const std::lock_guard lock(watched_mutex);
  watched().push_back(&facade);
}

bool any_allocator_holds(const void* pointer) {
  const std::lock_guard lock(watched_mutex);
  return std::any_of(watched().begin(), watched().end(),
                     [&](const auto* facade) { return (*facade)->holds(pointer); });
}

void stop_watching_forks(std::unique_ptr<Facade>& facade) noexcept {
  const std::lock_guard lock(watched_mutex);
  std::erase(watched(), &facade);
}

}  // namespace strata::detail
