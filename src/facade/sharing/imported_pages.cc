#include "facade/sharing/imported_pages.h"

#include <cstring>
#include <system_error>

#include "base/errno_text.h"

namespace strata::detail::sharing {
namespace {

[[noreturn]] void refuse(const Ticket& ticket, Status status, const std::string& cause) {
  fail(status, "Cannot import " + format_bytes(ticket.range.bytes) + " from process " +
                   std::to_string(ticket.exporter.process) + ". " + cause);
}

[[noreturn]] void refuse_for_errno(const Ticket& ticket, int error) {
  if (error == ECONNREFUSED || error == ECONNRESET) {
    refuse(ticket, Status::kInvalidHandle,
           "It has ended, or is on another machine or in another network namespace");
  }
  const std::string patience = std::to_string(Channel::kPatience.count());
  refuse(ticket, Status::kOperatingSystem,
         error == EACCES      ? "It is another user's"
         : error == ETIMEDOUT ? "It has not answered in " + patience +
                                    " s, so it may be stopped or out of descriptors"
                              : "This process cannot talk to it: " + errno_text(error));
}

}  // namespace

ImportedPages::Received ImportedPages::ask(const Ticket& ticket, const Part& part) {
  Question question{to_handle(ticket), part};
  Answer answer;
  Received received;
  try {
    // After any failure, what is left of an answer must not be taken for the next.
    std::unique_ptr<Channel> channel =
        channel_ != nullptr ? std::move(channel_) : Channel::connect_to(ticket.exporter.name);
    channel->send(bytes_of(question));
    received.descriptor = channel->receive(bytes_of(answer));
    received.bytes.resize(answer.following_bytes);
    channel->receive(std::as_writable_bytes(std::span(received.bytes)));
    channel_ = std::move(channel);
  } catch (const std::system_error& error) {
    refuse_for_errno(ticket, error.code().value());
  }
  if (answer.status != Status::kSuccess) refuse(ticket, answer.status, received.bytes);
  return received;
}

Parts ImportedPages::parts_of(const Ticket& ticket) {
  const std::string bytes = ask(ticket, {}).bytes;
  Parts parts(bytes.size() / sizeof(Part));
  if (parts.empty()) refuse(ticket, Status::kUnknown, "Its answer names no pages");
  std::memcpy(static_cast<void*>(parts.data()), bytes.data(), parts.size() * sizeof(Part));
  return parts;
}

// Descriptors come one at a time and are closed at once, so any number of parts needs only one.
PagesHandle ImportedPages::acquire(const Ticket& ticket, const Part& part) {
  auto found = held_.find(part.serial);
  if (found == held_.end()) {
    const Descriptor descriptor = ask(ticket, part).descriptor;
    found = held_.try_emplace(part.serial).first;
    const Status status = driver_.import_pages(descriptor.get(), &found->second.pages);
    if (status != Status::kSuccess) {
      held_.erase(found);
      say_released(part);
      refuse(ticket, status,
             "The driver refuses its pages, whose device this process may not see: " +
                 describe(status));
    }
  }
  ++found->second.users;
  return found->second.pages;
}

void ImportedPages::release(const Part& part) noexcept {
  const auto found = held_.find(part.serial);
  if (--found->second.users > 0) return;
  driver_.release_pages(found->second.pages);
  held_.erase(found);
  say_released(part);
}

void ImportedPages::say_released(const Part& part) noexcept {
  Question notice{.part = part};
  try {
    if (channel_ != nullptr) channel_->send(bytes_of(notice));
  } catch (const std::exception&) {
    channel_ = nullptr;  // Usually the exporter has ended.
  }
}

MappedParts::MappedParts(const Context& context, std::shared_ptr<ImportedPages> source,
                         const Ticket& ticket, const Parts& parts)
    : driver_(context.driver()), source_(std::move(source)) {
  const DriverScope scope(context);
  // One page stays unmapped, so that a guarded block is guarded here too.
  const std::size_t bytes =
      parts.back().range.end() - parts.front().range.address + context.device_info().page_bytes;
  check(driver_.reserve_addresses(bytes, &reserved_.address), "Reserving addresses for an import");
  reserved_.bytes = bytes;
  mapped_.address = reserved_.address;
  try {
    map(ticket, parts);
    open_to(context.device());
  } catch (...) {
    undo();
    throw;
  }
}

void MappedParts::map(const Ticket& ticket, const Parts& parts) {
  acquired_.reserve(parts.size());
  for (const Part& part : parts) {
    const PagesHandle pages = source_->acquire(ticket, part);
    acquired_.push_back(part);
    check(driver_.map_pages({mapped_.end(), part.range.bytes}, pages), "Mapping imported pages");
    mapped_.bytes += part.range.bytes;
  }
}

// The driver's own imports follow peer access, which a program may enable without telling Strata.
void MappedParts::open_to(int device) {
  check(driver_.grant_access(mapped_, device),
        "Opening the imported memory to device " + std::to_string(device) +
            ", which must be the exporter's device or a peer of it,");
  for (const int peer : possible_peers(driver_, device)) driver_.grant_access(mapped_, peer);
}

void MappedParts::undo() noexcept {
  const RelaxedCapture relaxed(driver_);
  if (!mapped_.empty()) driver_.unmap_pages(mapped_);
  for (const Part& part : acquired_) source_->release(part);
  driver_.free_addresses(reserved_);
}

}  // namespace strata::detail::sharing
