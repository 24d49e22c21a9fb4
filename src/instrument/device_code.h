// Where each kernel's code lies, and which source lines an instruction came from. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "checks/findings.h"

namespace strata::detail {

struct DeviceFunction {
  std::string name;
  std::size_t symbol = 0;  ///< Its place in the cubin's table.
  /// Null without line info, since a framework's cubins would take hundreds of megabytes.
  std::shared_ptr<const std::string> cubin{};
};

class DeviceCode {
 public:
  /// It replaces the functions that were at those addresses.
  void add(Range code, DeviceFunction function);
  void remove_functions_of(const std::string& cubin);
  /// Sets `code_offset` and, given line info and nvdisasm, `source`.
  void locate(Address pc, KernelAccess& access);

 private:
  struct Entry {
    std::size_t bytes = 0;
    DeviceFunction function;
    std::optional<std::string> listing{};
  };

  std::mutex mutex_;
  std::map<Address, Entry> functions_;
};

/// What `nvdisasm --print-line-info-inline` prints for one function, or nothing.
std::string disassemble(const DeviceFunction& function);

/// The lines of the instruction at `offset` in such a listing, the innermost first.
SourceStack lines_in_listing(std::string_view listing, std::uint64_t offset);

}  // namespace strata::detail
