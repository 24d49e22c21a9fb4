// The handle of a range of virtual memory, and the messages in which it is redeemed.
//
// Processes with different releases exchange these layouts, so a change needs a new mark.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/driver.h"

namespace strata::detail::sharing {

/// A process that exports. Anyone can list the names of sockets, but only a ticket has the key.
struct Exporter {
  std::uint64_t name = 0;
  std::uint64_t key = 0;
  std::uint32_t process = 0;  ///< Only for messages.

  bool operator==(const Exporter&) const = default;
};

struct Ticket {
  Exporter exporter;
  Range range;                    ///< In the exporter's addresses.
  std::uint64_t fingerprint = 0;  ///< Of the parts under the range.
  bool in_live_blocks = true;     ///< The ticket is void once any of the range has been freed.
};

IpcHandle to_handle(const Ticket& ticket);
/// For a handle that names_virtual_memory(). Throws Error if it is damaged.
Ticket to_ticket(const IpcHandle& handle);

/// One page handle, where the exporter has it mapped.
struct Part {
  Range range;
  std::uint64_t serial = 0;  ///< Unlike the driver's handle, it never comes to mean other pages.
};
using Parts = std::vector<Part>;

std::uint64_t fingerprint_of(const Parts& parts);

/// With no part, it asks for the ticket's parts. With one, it asks for that part's descriptor. With
/// no ticket, it says that the importer has let go of the part, and gets no answer.
struct Question {
  IpcHandle ticket{};
  Part part{};
};

/// The parts follow it, or else the text of the failure.
struct Answer {
  Status status = Status::kSuccess;
  std::uint32_t following_bytes = 0;
};

}  // namespace strata::detail::sharing
