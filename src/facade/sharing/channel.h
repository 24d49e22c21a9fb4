// Unix sockets between processes of one user, which carry bytes and descriptors.
//
// Their names are abstract, so a process that dies leaves nothing behind.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include "base/descriptor.h"

namespace strata::detail::sharing {

/// A descriptor that a forked child closes. Left open there, it would keep device memory from
/// release, or make a process that has ended look like one that is slow to answer.
class UninheritedDescriptor {
 public:
  explicit UninheritedDescriptor(Descriptor descriptor);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  [[nodiscard]] int get() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

/// One end of a connection. Its calls throw std::system_error, after which it is of no more use.
class Channel {
 public:
  /// The longest that the other end may keep a call waiting.
  static constexpr std::chrono::seconds kPatience{30};

  /// For a connected socket. It refuses another user's process with EACCES.
  explicit Channel(Descriptor socket);
  static std::unique_ptr<Channel> connect_to(std::uint64_t name);
  /// The socket does not block.
  static Descriptor listen_as(std::uint64_t name);

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  void send(std::span<const std::byte> bytes, int descriptor = -1) const;
  /// Fills `bytes`, and returns the descriptor that came with them, if any did. The other end's
  /// going is ECONNRESET.
  Descriptor receive(std::span<std::byte> bytes) const;  // NOLINT(modernize-use-nodiscard)

 private:
  UninheritedDescriptor socket_;
};

template <typename Value>
std::span<std::byte> bytes_of(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace strata::detail::sharing
