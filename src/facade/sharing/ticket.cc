#include "facade/sharing/ticket.h"

#include <algorithm>
#include <bit>

#include "facade/sharing/sharing.h"

namespace strata::detail::sharing {
namespace {

// The driver refuses a handle that starts like this. _torch_sharing.py looks for it too.
constexpr std::array<unsigned char, 6> kMark{0xFF, 'S', 't', 'r', 'a', 'V'};
constexpr std::uint8_t kLayout = 1;

struct Fields {
  std::array<unsigned char, kMark.size()> mark;
  std::uint8_t layout;
  std::uint8_t in_live_blocks;
  std::uint64_t name;
  std::uint64_t key;
  std::uint64_t process;
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint64_t fingerprint;
  std::uint64_t checksum;
};

/// For a given `sum`, no two values have the same result, and likewise the other way round.
std::uint64_t mixed(std::uint64_t sum, std::uint64_t value) {
  constexpr std::uint64_t kOddMultiplier = 0xD6E8FEB86659FD93;
  sum = (sum ^ value) * kOddMultiplier;
  return sum ^ sum >> 32U;
}

std::uint64_t checksum_of(Fields fields) {
  fields.checksum = 0;
  std::uint64_t sum = 0;
  for (const auto word : std::bit_cast<std::array<std::uint64_t, 8>>(fields)) {
    sum = mixed(sum, word);
  }
  return sum;
}

}  // namespace

bool names_virtual_memory(const IpcHandle& memory) {
  return std::equal(kMark.begin(), kMark.end(), memory.bytes.begin());
}

IpcHandle to_handle(const Ticket& ticket) {
  Fields fields{.mark = kMark,
                .layout = kLayout,
                .in_live_blocks = static_cast<std::uint8_t>(ticket.in_live_blocks),
                .name = ticket.exporter.name,
                .key = ticket.exporter.key,
                .process = ticket.exporter.process,
                .address = ticket.range.address,
                .bytes = ticket.range.bytes,
                .fingerprint = ticket.fingerprint,
                .checksum = 0};
  fields.checksum = checksum_of(fields);
  return std::bit_cast<IpcHandle>(fields);
}

Ticket to_ticket(const IpcHandle& handle) {
  const auto fields = std::bit_cast<Fields>(handle);
  if (fields.layout != kLayout || fields.checksum != checksum_of(fields)) {
    fail(Status::kInvalidHandle,
         "The handle is damaged, or comes from a release of Strata that this one cannot read");
  }
  return {{fields.name, fields.key, static_cast<std::uint32_t>(fields.process)},
          {fields.address, fields.bytes},
          fields.fingerprint,
          fields.in_live_blocks != 0};
}

std::uint64_t fingerprint_of(const Parts& parts) {
  std::uint64_t sum = 0;
  for (const Part& part : parts) sum = mixed(mixed(sum, part.range.address), part.serial);
  return sum;
}

}  // namespace strata::detail::sharing
