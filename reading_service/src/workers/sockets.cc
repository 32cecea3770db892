#include "workers/sockets.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace feedline::workers {
namespace {

bool receive_exactly(int socket, void* out, std::size_t size) {
  for (auto* next = static_cast<char*>(out); size > 0;) {
    const ssize_t count = TEMP_FAILURE_RETRY(recv(socket, next, size, MSG_WAITALL));
    if (count <= 0) return false;
    next += count;
    size -= static_cast<std::size_t>(count);
  }
  return true;
}

/// A request's id with room for its descriptors, as `sendmsg` and `recvmsg` want it.
struct Envelope {
  explicit Envelope(std::size_t& id) : data{&id, sizeof id} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec data;
  alignas(cmsghdr)
      std::array<char, CMSG_SPACE(ServerRequest::kMostDescriptors * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_to("make a socket for a worker (see ulimit -n)");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool send_message(int socket, std::string_view message) {
  const FrameHeader size = message.size();
  std::string frame(reinterpret_cast<const char*>(&size), sizeof size);
  frame += message;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) return false;
    rest.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

std::optional<std::string> receive_message(int socket) {
  FrameHeader size = 0;
  if (!receive_exactly(socket, &size, sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(socket, message.data(), size)) return std::nullopt;
  return message;
}

bool send_request(int socket, std::size_t id, std::initializer_list<int> descriptors) {
  Envelope envelope(id);
  const std::size_t size = descriptors.size() * sizeof(int);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(size);
  if (size > 0) std::memcpy(CMSG_DATA(rights), descriptors.begin(), size);
  envelope.header.msg_controllen = size > 0 ? CMSG_SPACE(size) : 0;
  while (TEMP_FAILURE_RETRY(sendmsg(socket, &envelope.header, MSG_NOSIGNAL)) < 0) {
    constexpr int kMilliseconds = 1000;
    pollfd room{socket, POLLOUT, 0};
    if (errno != EAGAIN || poll(&room, 1, kMilliseconds) == 0) return false;
  }
  return true;
}

std::optional<ServerRequest> receive_request(int socket) {
  ServerRequest request;
  Envelope envelope(request.id);
  const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC));
  if (count != sizeof request.id) return std::nullopt;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int passed = -1;
      std::memcpy(&passed, CMSG_DATA(rights) + at, sizeof passed);
      request.descriptors.emplace_back(passed);
    }
  }
  return request;
}

bool is_readable(int socket, std::chrono::milliseconds patience) {
  pollfd event{socket, POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&event, 1, static_cast<int>(patience.count()))) > 0;
}

}  // namespace feedline::workers
