#include "ranks/tcp/socket.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

namespace feedline::ranks {
namespace {

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

using Resolved = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

[[noreturn]] void fail(int code = errno) { throw std::system_error(code, std::generic_category()); }

int checked(int result) {
  if (result < 0) fail();
  return result;
}

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

Resolved resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found) != 0) {
    fail(EADDRNOTAVAIL);
  }
  return {found, freeaddrinfo};
}

}  // namespace

Socket Socket::listen(const std::string& host) {
  const Resolved local = resolve({host, "0"});
  Socket socket(checked(::socket(local->ai_family, SOCK_STREAM | kFlags, 0)));
  checked(bind(socket.descriptor(), local->ai_addr, local->ai_addrlen));
  checked(::listen(socket.descriptor(), SOMAXCONN));
  return socket;
}

Socket Socket::dial(const Address& address) {
  const Resolved remote = resolve(address);
  Socket socket(checked(::socket(remote->ai_family, SOCK_STREAM | kFlags, 0)));
  if (connect(socket.descriptor(), remote->ai_addr, remote->ai_addrlen) != 0 &&
      errno != EINPROGRESS) {
    fail();
  }
  return socket;
}

std::string Socket::source_for(const std::string& host) {
  const Resolved found = resolve({host, "1"});
  for (const addrinfo* remote = found.get(); remote; remote = remote->ai_next) {
    // Connecting a datagram socket only consults the routing table.
    const Socket probe(::socket(remote->ai_family, SOCK_DGRAM | kFlags, 0));
    if (probe && connect(probe.descriptor(), remote->ai_addr, remote->ai_addrlen) == 0) {
      return probe.address().host;
    }
  }
  fail(ENETUNREACH);
}

Socket Socket::accept() const {
  Socket caller(accept4(descriptor(), nullptr, nullptr, kFlags));
  if (!caller && !must_wait() && errno != ECONNABORTED) fail();
  return caller;
}

Address Socket::address() const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* local = reinterpret_cast<sockaddr*>(&storage);
  checked(getsockname(descriptor(), local, &size));
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(local, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

std::size_t Socket::read(std::span<char> room) const {
  const ssize_t count = recv(descriptor(), room.data(), room.size(), 0);
  if (count == 0) fail(ECONNRESET);
  if (count < 0 && !must_wait()) fail();
  return count < 0 ? 0 : static_cast<std::size_t>(count);
}

}  // namespace feedline::ranks
