#include "facade/sharing/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <set>
#include <string>
#include <system_error>

#include "base/fork_handlers.h"

namespace strata::detail::sharing {
namespace {

constinit std::mutex uninherited_mutex;
constinit std::set<Descriptor*>* uninherited = nullptr;  // Never destroyed: threads outlive exit.

[[gnu::constructor(kFirstConstructor)]] void close_in_children() {
  hold_across_forks<uninherited_mutex>();
  pthread_atfork(nullptr, nullptr, [] {
    if (uninherited == nullptr) return;
    for (Descriptor* descriptor : *uninherited) *descriptor = Descriptor();
    uninherited->clear();
  });
}

[[noreturn]] void give_up(int error = errno) {
  throw std::system_error(error, std::generic_category());
}

Descriptor new_socket() {
  Descriptor made(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) give_up();
  return made;
}

/// Calls bind() or connect().
int with_address(int (*call)(int, const sockaddr*, socklen_t), int socket, std::uint64_t name) {
  const std::string text = "strata-pages-" + std::to_string(name);
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  text.copy(&address.sun_path[1], text.size());
  return call(socket, reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + text.size()));
}

/// Repeats a call that does not block until it has moved some bytes. A socket's own timeout would
/// start again at each signal, and so never end under a profiler.
template <typename Call>
std::size_t when_ready(int socket, short event, const Call& call) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + Channel::kPatience;
  for (;;) {
    const ssize_t moved = call();
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (moved == 0 || errno == EPIPE) give_up(ECONNRESET);
    if (errno != EAGAIN && errno != EINTR) give_up();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now());
    if (left.count() <= 0) give_up(ETIMEDOUT);
    pollfd watched{socket, event, 0};
    poll(&watched, 1, static_cast<int>(left.count()));
  }
}

/// Some bytes, and room for one descriptor.
struct Message {
  Message(const std::byte* start, std::size_t bytes)
      : data{const_cast<std::byte*>(start), bytes} {  // NOLINT(*-const-cast): as iovec has it.
    header.msg_iov = &data;
    header.msg_iovlen = 1;
  }
  cmsghdr* add_control() {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    return CMSG_FIRSTHDR(&header);
  }

  iovec data;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

}  // namespace

UninheritedDescriptor::UninheritedDescriptor(Descriptor descriptor)
    : descriptor_(std::move(descriptor)) {
  const std::lock_guard lock(uninherited_mutex);
  if (uninherited == nullptr) uninherited = new std::set<Descriptor*>;
  uninherited->insert(&descriptor_);
}

UninheritedDescriptor::~UninheritedDescriptor() {
  const std::lock_guard lock(uninherited_mutex);
  uninherited->erase(&descriptor_);
  descriptor_ = Descriptor();
}

Channel::Channel(Descriptor socket) : socket_(std::move(socket)) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) give_up();
  if (peer.uid != geteuid()) give_up(EACCES);
}

// A connection is made at once unless thousands are waiting, when the listener has long been stuck.
std::unique_ptr<Channel> Channel::connect_to(std::uint64_t name) {
  Descriptor socket = new_socket();
  if (with_address(connect, socket.get(), name) != 0) give_up(errno == EAGAIN ? ETIMEDOUT : errno);
  return std::make_unique<Channel>(std::move(socket));
}

Descriptor Channel::listen_as(std::uint64_t name) {
  Descriptor socket = new_socket();
  if (with_address(bind, socket.get(), name) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    give_up();
  }
  return socket;
}

void Channel::send(std::span<const std::byte> bytes, int descriptor) const {
  while (!bytes.empty()) {
    Message message(bytes.data(), bytes.size());
    if (descriptor >= 0) {
      cmsghdr* control = message.add_control();
      control->cmsg_level = SOL_SOCKET;
      control->cmsg_type = SCM_RIGHTS;
      control->cmsg_len = CMSG_LEN(sizeof descriptor);
      std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
      descriptor = -1;
    }
    bytes = bytes.subspan(when_ready(socket_.get(), POLLOUT, [&] {
      return sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    }));
  }
}

Descriptor Channel::receive(std::span<std::byte> bytes) const {
  Descriptor received;
  while (!bytes.empty()) {
    Message message(bytes.data(), bytes.size());
    bytes = bytes.subspan(when_ready(socket_.get(), POLLIN, [&] {
      message.add_control();
      return recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    }));
    const cmsghdr* control = CMSG_FIRSTHDR(&message.header);
    if (control != nullptr && control->cmsg_type == SCM_RIGHTS &&
        control->cmsg_len >= CMSG_LEN(sizeof(int))) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(control), sizeof number);
      received = Descriptor(number);
    }
    if ((message.header.msg_flags & MSG_CTRUNC) != 0) give_up(EMFILE);
  }
  return received;
}

}  // namespace strata::detail::sharing
