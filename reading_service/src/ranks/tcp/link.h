#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "feedline/core/internal/fork.h"
#include "ranks/tcp/socket.h"

namespace feedline::ranks {

struct Frame {
  std::uint64_t channel = 0;
  /// None says that the sender has closed the channel in good order.
  std::optional<std::string> body{};
};

/// Frames over one connection. Nothing waits. `read` and the other methods may be used by two
/// threads at once, but neither by more than one.
class Link {
 public:
  explicit Link(Socket socket);

  int descriptor() const noexcept { return socket_.descriptor(); }

  /// The next frame, if all of it has arrived. Throws `std::system_error` at the connection's end,
  /// or if the frame has over `longest` bytes.
  std::optional<Frame> read(std::uint64_t longest);

  void queue(Frame frame);
  /// Writes as far as the kernel has room. Returns whether nothing is left.
  bool write_what_fits();
  /// Drops what is queued, now and later. Reading goes on to the end of what the peer has sent.
  void stop_writing();
  /// The `errno` that has stopped the writing, or 0.
  int write_error() const noexcept { return write_error_; }

  /// Whether the peer's kernel has all that was queued. Closing any sooner could discard the rest.
  bool flushed() const;

 private:
  struct Header {
    std::uint64_t channel;
    std::uint64_t length;
  };

  struct Transfer {
    Header header{};
    std::string body{};
    std::size_t done = 0;  // of header and body together
  };

  Socket socket_;
  KeptFromChildren kept_{socket_.descriptor()};
  Transfer incoming_;
  std::deque<Transfer> outbox_;
  bool stopped_ = false;
  int write_error_ = 0;
};

}  // namespace feedline::ranks
