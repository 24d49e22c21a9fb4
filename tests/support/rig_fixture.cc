#include "support/rig_fixture.h"

#include <chrono>
#include <cstdlib>
#include <thread>

namespace strata::test {

std::vector<Variant> on_gpu(std::vector<Variant> variants) {
  for (Variant& variant : variants) variant.gpu = true;
  return variants;
}

std::vector<Variant> one_variant() { return {{"plain"}}; }

void RigTest::SetUp() {
  if (!on_sim() && !why_no_gpu().empty()) GTEST_SKIP() << why_no_gpu();
}

void RigTest::TearDown() { discard_machine(); }

void RigTest::discard_machine() {
  rig_.reset();
  if (sim_ == nullptr) return;
  for (const std::string& leak : sim_->leaks()) ADD_FAILURE() << "leaked " << leak;
  sim_.reset();
}

std::shared_ptr<detail::SimDriver> RigTest::make_sim() {
  return std::make_shared<detail::SimDriver>(sim_config);
}

Rig& RigTest::rig() {
  if (rig_ == nullptr) {
    if (on_sim()) sim_ = make_sim();
    rig_ = on_sim() ? make_sim_rig(sim_) : make_gpu_rig();
  }
  return *rig_;
}

detail::SimDriver& RigTest::sim() {
  if (!on_sim()) throw std::logic_error("this test needs the simulator");
  rig();
  return *sim_;
}

void run_on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&body, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << index << " threw: " << error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

void run_on_new_thread(const std::function<void()>& body) {
  run_on_threads(1, [&body](int /*index*/) { body(); });
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return text != nullptr && *text != '\0' ? std::stoull(text) : otherwise;
}

}  // namespace strata::test
