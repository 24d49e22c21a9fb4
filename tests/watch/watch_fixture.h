// The watch on the simulator. The tests' kernels are host code that runs the GPU's own check before
// each access.
#pragma once

#include <cstring>
#include <memory>

#include "checks/checks_fixture.h"
#include "checks/watch/access_check.h"
#include "checks/watch/watch.h"
#include "facade/access.h"
#include "facade/facade.h"

namespace watch_test {

using namespace checks_test;
using namespace strata::detail;
using poison::Word;

struct HostMachine {
  static Quad peek(DeviceWord address) { return load(address); }
  static Quad load(DeviceWord address) {
    Quad quad{};
    std::memcpy(&quad, pointer_to(address), sizeof quad);
    return quad;
  }
  static Sightings& sightings() { return *the_sightings; }
  static HitRing& ring() { return *the_ring; }
  static DeviceWord read(DeviceWord word) { return word; }
  static DeviceWord compare_and_swap(DeviceWord& word, DeviceWord expected, DeviceWord value) {
    return word == expected ? std::exchange(word, value) : word;
  }
  static void raise(DeviceWord& word, DeviceWord value) { word = std::max(word, value); }
  static DeviceWord count(DeviceWord& word) { return word++; }
  static void place(Hit& hit) { hit.thread[0] = 7; }
  static void publish(Hit& to, const Hit& hit) { to = hit; }

  static inline std::unique_ptr<Sightings> the_sightings;
  static inline std::unique_ptr<HitRing> the_ring;
};

/// One launch. Reads and writes of each size are an instruction of their own.
class Kernel {
 public:
  explicit Kernel(DeviceWord label) : label_(label) {}

  template <typename Value = Word>
  Value read(const void* block, std::ptrdiff_t offset, unsigned used = ~0U) const {
    const Address address = address_of(block) + offset;
    check({label_, sizeof(Value), address, sizeof(Value), true, false, &used});
    Value value{};
    std::memcpy(&value, pointer_to(address), sizeof value);
    return value;
  }

  template <typename Value>
  void write(void* block, std::ptrdiff_t offset, Value value) const {
    const Address address = address_of(block) + offset;
    std::array<Word, 8> words{};
    std::memcpy(words.data(), &value, sizeof value);
    check({label_, 64 + sizeof value, address, sizeof value, false, true, words.data()});
    std::memcpy(pointer_to(address), &value, sizeof value);
  }

  void fill(void* block, std::ptrdiff_t bytes, Word word = 1) const {
    for (std::ptrdiff_t at = 0; at < bytes; at += sizeof word) write(block, at, word);
  }
  void read_all(const void* block, std::ptrdiff_t bytes) const {
    for (std::ptrdiff_t at = 0; at < bytes; at += sizeof(Word)) read(block, at);
  }

 private:
  static void check(const DeviceAccess& access) {
    if (AccessCheck<HostMachine>::is_suspect(access)) AccessCheck<HostMachine>::examine(access);
  }

  DeviceWord label_;
};

class WatchTest : public ChecksTest {
 protected:
  WatchTest() {
    options.backend = Backend::kSim;
    options.watch = true;
  }

  Watch& watch() {
    Watch& watch = *Access::facade(allocator()).debug().watch();
    if (std::exchange(is_attached_, true)) return watch;
    HostMachine::the_sightings = std::make_unique<Sightings>();
    HostMachine::the_ring = std::make_unique<HitRing>();
    watch.attach({HostMachine::ring(), [](Sightings& copy) {
                    copy = HostMachine::sightings();
                    return true;
                  }});
    return watch;
  }

  void new_program() {
    start_over();
    is_attached_ = false;
  }

  Kernel launch(const std::string& kernel = "kernel") {
    return Kernel(watch().note_launch({kernel, &watch().sites().here()}, nullptr));
  }

  void copy(void* to, const void* from, std::size_t bytes) {
    watch().note_copy(range_of(to, bytes), address_of(from), true);
    std::memcpy(to, from, bytes);
  }

  /// What is reported once all launches are over.
  std::string reports() {
    watch().note_finished(watch().now());
    return take_reports();
  }

  static std::size_t findings_in(const std::string& report) {
    std::size_t count = 0;
    for (std::size_t at = 0; (at = report.find("\n  site ", at + 1)) != std::string::npos;) ++count;
    return count;
  }

  static Word word_at(const void* block) { return *static_cast<const Word*>(block); }

 private:
  bool is_attached_ = false;
};

}  // namespace watch_test
