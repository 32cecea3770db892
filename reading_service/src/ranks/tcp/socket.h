#pragma once

#include <span>
#include <string>
#include <string_view>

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

  /// Starts to connect. A failure shows in the first `read` or `write` after it.
  static Socket dial(const Address& address);

  /// The address from which this machine would reach `host`. Nothing is sent.
  static std::string source_for(const std::string& host);

  /// The next caller, or an empty socket if none is waiting.
  Socket accept() const;

  Address address() const;

  /// Appends what has arrived, until `text` has `size` bytes. An end before that is an error.
  void read(std::string& text, std::size_t size) const;

  /// Removes from `text` what the kernel takes now.
  void write(std::string_view& text) const;

  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }
  int descriptor() const noexcept { return descriptor_.get(); }
  int release() noexcept { return descriptor_.release(); }

 private:
  explicit Socket(int descriptor) noexcept : descriptor_(descriptor) {}

  io::Descriptor descriptor_;
};

/// Sleeps until one of `descriptors` has one of poll(2)'s `events`, or a few milliseconds pass.
void poll_briefly(std::span<const int> descriptors, short events);

}  // namespace feedline::ranks
