// Another process's pages, as this one fetches and maps them. Not thread-safe.
#pragma once

#include <map>
#include <memory>

#include "facade/sharing/channel.h"
#include "facade/sharing/ticket.h"
#include "platform/context.h"

namespace strata::detail::sharing {

/// The connection to one exporter, and the handles that have come from it. Each is fetched once,
/// however many mappings use it.
class ImportedPages {
 public:
  explicit ImportedPages(Driver& driver) : driver_(driver) {}

  /// Throws Error if the exporter has gone, or no longer has the ticket's memory.
  Parts parts_of(const Ticket& ticket);
  /// Each call that returns needs a release().
  PagesHandle acquire(const Ticket& ticket, const Part& part);
  void release(const Part& part) noexcept;

 private:
  struct Held {
    PagesHandle pages = 0;
    std::size_t users = 0;
  };
  struct Received {
    std::string bytes;
    Descriptor descriptor;
  };

  Received ask(const Ticket& ticket, const Part& part);
  void say_released(const Part& part) noexcept;

  Driver& driver_;
  std::unique_ptr<Channel> channel_;
  std::map<std::uint64_t, Held> held_;  // By their serials.
};

/// A ticket's parts side by side, at addresses of their own. No queued work may touch them when it
/// is destroyed.
class MappedParts {
 public:
  MappedParts(const Context& context, std::shared_ptr<ImportedPages> source, const Ticket& ticket,
              const Parts& parts);
  MappedParts(const MappedParts&) = delete;
  MappedParts& operator=(const MappedParts&) = delete;
  ~MappedParts() { undo(); }

  [[nodiscard]] Range range() const { return mapped_; }

 private:
  void map(const Ticket& ticket, const Parts& parts);
  void open_to(int device);
  void undo() noexcept;

  Driver& driver_;
  const std::shared_ptr<ImportedPages> source_;
  Range reserved_;
  Range mapped_;
  Parts acquired_;
};

}  // namespace strata::detail::sharing
