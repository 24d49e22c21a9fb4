#include "facade/sharing/page_server.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <cstdlib>
#include <random>
#include <system_error>
#include <thread>

#include "base/blocked_signals.h"
#include "platform/per_process.h"

namespace strata::detail::sharing {
namespace {

/// For when the process is short of descriptors or memory, and a retry at once would spin.
void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

std::uint64_t random_number() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

Exporter PageServer::start(Responder respond) {
  auto& server = per_process<PageServer>();
  const std::lock_guard lock(server.start_mutex_);
  if (server.listener_) return server.identity_;
  try {
    server.identity_ = {random_number(), random_number(), static_cast<std::uint32_t>(getpid())};
    server.respond_ = respond;
    server.listener_.emplace(Channel::listen_as(server.identity_.name));
    const BlockedSignals blocked;
    std::thread(&PageServer::run, &server).detach();
  } catch (const std::system_error& error) {
    server.listener_.reset();
    fail(Status::kOperatingSystem,
         std::string("Cannot start the socket and the thread that share virtual memory: ") +
             error.what());
  }
  // CUDA has started by now, so this runs before its own handler.
  std::atexit([] {
    auto& current = per_process<PageServer>();
    const std::lock_guard responding(current.responding_mutex_);
    current.is_exiting_ = true;
  });
  return server.identity_;
}

void PageServer::run() {
  pthread_setname_np(pthread_self(), "strata-share");
  std::vector<std::unique_ptr<Channel>> importers;
  std::vector<pollfd> watched;
  for (;;) {
    try {
      std::erase(importers, nullptr);
      watched.clear();
      for (const auto& importer : importers) watched.push_back({importer->descriptor(), POLLIN, 0});
      watched.push_back({listener_->get(), POLLIN, 0});
      if (poll(watched.data(), watched.size(), -1) < 0) pause_briefly();

      for (std::size_t index = 0; index < importers.size(); ++index) {
        if (watched[index].revents == 0) continue;
        try {
          answer(*importers[index]);
        } catch (const std::exception&) {
          forget(*importers[index]);
          importers[index] = nullptr;  // Usually it has hung up.
        }
      }
      if (watched.back().revents == 0) continue;
      Descriptor socket(accept4(listener_->get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (socket) {
        importers.push_back(std::make_unique<Channel>(std::move(socket)));
      } else if (errno == EBADF || errno == ENOTSOCK) {
        return;  // The program has closed a descriptor that was not its own.
      } else {
        pause_briefly();
      }
    } catch (const std::exception&) {
      pause_briefly();
    }
  }
}

std::vector<Range> PageServer::open_ranges() {
  auto& server = per_process<PageServer>();
  const std::lock_guard lock(server.open_mutex_);
  std::vector<Range> ranges;
  for (const auto& [importer, parts] : server.open_) {
    for (const auto& [serial, range] : parts) ranges.push_back(range);
  }
  return ranges;
}

void PageServer::note_open(const Channel& importer, const Part& part, bool is_open) {
  if (part.serial == 0) return;
  const std::lock_guard lock(open_mutex_);
  if (is_open) {
    open_[&importer][part.serial] = part.range;
  } else {
    open_[&importer].erase(part.serial);
  }
}

void PageServer::forget(const Channel& importer) {
  const std::lock_guard lock(open_mutex_);
  open_.erase(&importer);
}

void PageServer::answer(const Channel& importer) {
  Question question;
  importer.receive(bytes_of(question));
  if (question.ticket.bytes == IpcHandle{}.bytes) return note_open(importer, question.part, false);
  // Before the responder looks, so that a sleep either sees this or is seen by it.
  note_open(importer, question.part, true);
  Answer answer;
  Reply reply;
  std::string failure;
  try {
    const Ticket ticket = to_ticket(question.ticket);
    if (ticket.exporter != identity_) fail(Status::kInvalidHandle, "It did not make the handle");
    const std::lock_guard lock(responding_mutex_);
    if (is_exiting_) fail(Status::kInvalidHandle, "It is ending");
    reply = respond_(ticket, question.part);
  } catch (const Error& error) {
    answer.status = static_cast<Status>(error.code());
    failure = error.what();
    note_open(importer, question.part, false);
  }
  const auto following = answer.status == Status::kSuccess ? std::as_bytes(std::span(reply.parts))
                                                           : std::as_bytes(std::span(failure));
  answer.following_bytes = static_cast<std::uint32_t>(following.size());
  importer.send(bytes_of(answer), reply.descriptor != nullptr ? reply.descriptor->get() : -1);
  importer.send(following);
}

}  // namespace strata::detail::sharing
