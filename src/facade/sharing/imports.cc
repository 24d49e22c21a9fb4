// The memory of other processes that this one has open, and the counting of its users.
#include <algorithm>
#include <map>
#include <mutex>
#include <variant>

#include "facade/facade.h"
#include "facade/instances.h"
#include "facade/sharing/exports.h"
#include "facade/sharing/imported_pages.h"
#include "facade/sharing/sharing.h"
#include "platform/per_process.h"

namespace strata::detail::sharing {
namespace {

Devices& devices() { return Access::facade(global_allocator()).router().devices(); }

/// An allocation that the driver has opened.
class OpenAllocation {
 public:
  OpenAllocation(const Context& context, const IpcHandle& memory) : context_(context) {
    const DriverScope scope(context_);
    check(context_.driver().open_memory(memory, &range_.address),
          "Opening the handle, which must come from a running process's live memory,");
    Range told;
    const bool is_told =
        context_.driver().allocation_range(range_.address, &told) == Status::kSuccess;
    range_.bytes = is_told ? told.end() - range_.address : kMaxBytes;
  }
  OpenAllocation(const OpenAllocation&) = delete;
  OpenAllocation& operator=(const OpenAllocation&) = delete;
  ~OpenAllocation() {
    Driver& driver = context_.driver();
    if (!context_.alive() || driver.push_context(context_.handle()) != Status::kSuccess) return;
    const RelaxedCapture relaxed(driver);
    driver.close_memory(range_.address);
    driver.pop_context();
  }

  [[nodiscard]] Range range() const { return range_; }

 private:
  const Context& context_;
  Range range_;
};

/// Memory that is open in one context. Imports that lie on the same pages, or in the same
/// allocation, share one.
struct Opening {
  Range range;
  std::variant<std::monostate, OpenAllocation, MappedParts> keeper;  // None for the process's own.
  std::size_t users = 0;
  std::uint64_t closed_at = 0;  ///< On the clock of Imports.
};

/// The driver's handle, or a ticket for all of the parts.
using Key = decltype(IpcHandle::bytes);

struct ContextImports {
  std::shared_ptr<ContextStacks> stacks;
  std::map<Key, Opening> openings{};
  std::vector<Key> closed{};  ///< Those with no users, which queued work may still touch.
};

/// The mutex is held across the driver and the exporter, since two threads must not both open one
/// handle. It is not held while Strata waits for a device.
class Imports {
 public:
  Range open(const Handle& handle, const std::shared_ptr<ContextStacks>& stacks) {
    const std::lock_guard lock(mutex_);
    forget_dead_contexts();
    const std::uint64_t id = stacks->context().id();
    ContextImports& context = contexts_.try_emplace(id, ContextImports{stacks}).first->second;
    const auto [key, whole] = names_virtual_memory(handle.memory)
                                  ? open_pages(context, handle)
                                  : open_allocation(context, handle);
    Opening& opening = context.openings.at(key);
    if (handle.offset >= whole.bytes) {
      if (opening.users == 0) mark_closed(context, key);
      refuse_offset(handle, whole.bytes);
    }
    const Range range{whole.address + handle.offset, whole.bytes - handle.offset};
    users_.emplace(range.address, User{id, key});
    if (opening.users++ == 0) std::erase(context.closed, key);
    return range;
  }

  bool close(Address address) {
    const std::lock_guard lock(mutex_);
    const auto found = users_.find(address);
    if (found == users_.end()) return false;
    const User user = users_.extract(found).mapped();
    ContextImports& context = contexts_.at(user.context);
    if (--context.openings.at(user.key).users == 0) mark_closed(context, user.key);
    return true;
  }

  /// The driver does not wait before it unmaps, and a wait would invalidate a capture.
  void unmap_closed() {
    std::vector<std::shared_ptr<ContextStacks>> waiting;
    std::unique_lock lock(mutex_);
    for (const auto& [id, context] : contexts_) {
      if (!context.closed.empty()) waiting.push_back(context.stacks);
    }
    const std::uint64_t now = clock_;
    lock.unlock();
    for (const auto& stacks : waiting) {
      const Context& context = stacks->context();
      if (!context.alive()) {
        unmap_closed_by(now, context);
      } else if (!stacks->has_peers || devices().synchronize_all()) {
        context.unless_capturing([&] {
          stacks->synchronize();
          unmap_closed_by(now, context);
        });
      }
    }
  }

 private:
  struct User {
    std::uint64_t context;
    Key key;
  };
  /// The opening, and the part of it that the handle names.
  using Opened = std::pair<Key, Range>;

  [[noreturn]] static void refuse_offset(const Handle& handle, std::size_t bytes) {
    fail(Status::kInvalidValue, "The handle's offset, " + std::to_string(handle.offset) +
                                    ", is past its " + format_bytes(bytes));
  }

  /// The opening for `key`. A new one is set up by `fill`.
  template <typename Fill>
  static Range find_or_open(ContextImports& context, const Key& key, const Fill& fill) {
    const auto [entry, is_new] = context.openings.try_emplace(key);
    try {
      if (is_new) entry->second.range = fill(entry->second.keeper);
    } catch (...) {
      context.openings.erase(entry);
      throw;
    }
    return entry->second.range;
  }

  static Opened open_allocation(ContextImports& context, const Handle& handle) {
    const Context& user = context.stacks->context();
    const Range range = find_or_open(context, handle.memory.bytes, [&](auto& keeper) {
      const std::optional<OwnAllocation> own = own_allocation(handle.memory);
      if (!own) return keeper.template emplace<OpenAllocation>(user, handle.memory).range();
      devices().enable_peer_access(own->device, user.device());
      return own->range;
    });
    return {handle.memory.bytes, range};
  }

  Opened open_pages(ContextImports& context, const Handle& handle) {
    const Context& user = context.stacks->context();
    const Ticket ticket = to_ticket(handle.memory);
    const std::shared_ptr<ImportedPages> source = source_for(ticket.exporter, user.driver());
    const Parts parts = source->parts_of(ticket);
    const Address start = parts.front().range.address;
    const Range all{start, parts.back().range.end() - start};
    const Key key = to_handle({ticket.exporter, all, ticket.fingerprint}).bytes;
    const Range mapped = find_or_open(context, key, [&](auto& keeper) {
      return keeper.template emplace<MappedParts>(user, source, ticket, parts).range();
    });
    return {key, {mapped.address + (ticket.range.address - start), ticket.range.bytes}};
  }

  std::shared_ptr<ImportedPages> source_for(const Exporter& exporter, Driver& driver) {
    std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<ImportedPages>& known = sources_[exporter.name];
    std::shared_ptr<ImportedPages> source = known.lock();
    if (source == nullptr) known = source = std::make_shared<ImportedPages>(driver);
    return source;
  }

  void mark_closed(ContextImports& context, const Key& key) {
    context.openings.at(key).closed_at = ++clock_;
    if (std::ranges::count(context.closed, key) == 0) context.closed.push_back(key);
  }

  void unmap_closed_by(std::uint64_t time, const Context& idle) {
    const std::lock_guard lock(mutex_);
    const auto found = contexts_.find(idle.id());
    if (found == contexts_.end()) return;
    ContextImports& context = found->second;
    std::erase_if(context.closed, [&](const Key& key) {
      return context.openings.at(key).closed_at <= time && context.openings.erase(key) > 0;
    });
  }

  /// As with the driver's IPC, an import ends with its context.
  void forget_dead_contexts() {
    std::erase_if(contexts_, [&](const auto& entry) {
      if (entry.second.stacks->context().alive()) return false;
      std::erase_if(users_, [&](const auto& user) { return user.second.context == entry.first; });
      return true;
    });
  }

  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<ImportedPages>> sources_;  // By their exporters' names.
  std::map<std::uint64_t, ContextImports> contexts_;               // By their ids.
  std::multimap<Address, User> users_;
  std::uint64_t clock_ = 0;
};

}  // namespace

Range import_range(const Handle& handle) {
  return per_process<Imports>().open(handle, devices().bind_current());
}

bool close_import(Address address) {
  if (!per_process<Imports>().close(address)) return false;
  unmap_closed_imports();
  return true;
}

void unmap_closed_imports() { per_process<Imports>().unmap_closed(); }

}  // namespace strata::detail::sharing
