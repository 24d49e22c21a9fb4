// Running a test's body under `strata run`, against the stand-in driver.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "preload/driver/stand_in.h"
#include "support/messages.h"
#include "support/process.h"

namespace strata::detail {

/// Starts the current test again under `strata run FLAGS`, where `body` runs with device 0 open and
/// must break none of the simulator's rules. Returns how that run went, and nothing inside it.
ProgramResult run_injected(const std::vector<std::string>& flags, const std::function<void()>& body,
                           const std::vector<std::string>& variables = {});

/// The same, for a run that must succeed. Returns its standard error.
std::string injected(const std::vector<std::string>& flags, const std::function<void()>& body,
                     const std::vector<std::string>& variables = {});

/// The same without `strata run`, for a body that calls libstrata itself.
void linked(const std::function<void()>& body, const std::vector<std::string>& variables = {});

/// The stand-in as the driver of an earlier CUDA release: 11080, 12000, or from 12050 on.
class OldDriver {
 public:
  explicit OldDriver(int version);
  OldDriver(const OldDriver&) = delete;
  OldDriver& operator=(const OldDriver&) = delete;
  ~OldDriver();

  /// A program that has these finds it as libcuda.so.1.
  [[nodiscard]] std::vector<std::string> variables() const;

 private:
  int version_;
  TempFile unique_;
  std::string folder_ = unique_.path() + ".driver";
};

// These fail the test if the driver call does.
Address device_block(std::size_t bytes);
void* pinned_block(std::size_t bytes, unsigned flags = 0);
StreamHandle new_stream();

Address ordered_block(std::size_t bytes, StreamHandle stream);
Address managed_block(std::size_t bytes);

/// Makes the stand-in a release whose calls the intercepts all know. By default it is a later one.
inline const std::vector<std::string> kKnownDriver{"STRATA_TEST_DRIVER_VERSION=" +
                                                   std::to_string(preload::kNewestCheckedDriver)};

bool is_filled_with(Address address, std::size_t bytes, int value);

inline constexpr std::size_t kDeviceBytes = 4 * kGiB;

}  // namespace strata::detail

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)
