#pragma once

#include <span>
#include <string>

#include "feedline/io/internal/descriptor.h"

namespace feedline::ranks {

/// A numeric host, IPv4 or IPv6, and a port.
struct Address {
  std::string host;
  std::string port;
};

/// Owns a socket that never blocks and that no other program inherits. Boost.Asio cannot open or
/// accept one with that flag, and setting it later would race with the start of a worker.
/// Methods throw `std::system_error`.
class Socket {
 public:
  Socket() = default;

  /// Listens on a free port of `host`.
  static Socket listen(const std::string& host);

  /// Starts to connect. A failure shows in the first read or write after it.
  static Socket dial(const Address& address);

  /// The address from which this machine would reach `host`. Nothing is sent.
  static std::string source_for(const std::string& host);

  /// The next caller, or an empty socket if none is waiting.
  Socket accept() const;

  Address address() const;

  /// Fills the front of `room` with what has arrived, and returns its size. An end is an error.
  std::size_t read(std::span<char> room) const;

  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }
  int descriptor() const noexcept { return descriptor_.get(); }

 private:
  explicit Socket(int descriptor) noexcept : descriptor_(descriptor) {}

  io::Descriptor descriptor_;
};

}  // namespace feedline::ranks
