#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <sys/socket.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "workers/sockets.h"

namespace feedline::workers {

namespace asio = boost::asio;

/// The loader's end of a socket. It never blocks, and is used only on its context's thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// Gets each message, and then nothing when the other end has gone.
  using Receiver = std::function<void(std::optional<std::string>)>;

  static std::shared_ptr<Connection> open(asio::io_context& context, Descriptor socket,
                                          Receiver receiver) {
    std::shared_ptr<Connection> connection(new Connection(context, std::move(receiver)));
    connection->socket_.assign(asio::local::stream_protocol(), socket.get());
    socket.release();
    connection->read_header();
    return connection;
  }

  int descriptor() { return socket_.native_handle(); }

  void send(std::string message) {
    outbox_.emplace_back(message.size(), std::move(message));
    if (outbox_.size() == 1) write();
  }

  /// The receiver is not called again. The other end notices even if a forked child has a copy.
  void close() {
    boost::system::error_code ignored;
    ::shutdown(descriptor(), SHUT_RDWR);
    std::ignore = socket_.close(ignored);
  }

 private:
  /// More than this is no length, but something else that was written to the socket.
  static constexpr FrameHeader kLongest = FrameHeader{1} << 36U;

  Connection(asio::io_context& context, Receiver receiver)
      : socket_(context), receiver_(std::move(receiver)) {}

  void read(asio::mutable_buffer into, void (Connection::*then)()) {
    asio::async_read(socket_, into, [self = shared_from_this(), then](auto error, std::size_t) {
      if (!self->socket_.is_open()) return;
      if (error) return self->receiver_(std::nullopt);
      (*self.*then)();
    });
  }

  void read_header() { read(asio::buffer(&size_, sizeof size_), &Connection::read_body); }

  void read_body() {
    if (size_ > kLongest) return receiver_(std::nullopt);
    inbox_.resize(size_);
    read(asio::buffer(inbox_), &Connection::deliver);
  }

  void deliver() {
    receiver_(std::exchange(inbox_, {}));
    if (socket_.is_open()) read_header();
  }

  void write() {
    const auto& [size, message] = outbox_.front();
    const std::array<asio::const_buffer, 2> frame{asio::buffer(&size, sizeof size),
                                                  asio::buffer(message)};
    asio::async_write(socket_, frame, [self = shared_from_this()](auto error, std::size_t) {
      if (error) return;  // the reading side reports it
      self->outbox_.pop_front();
      if (!self->outbox_.empty()) self->write();
    });
  }

  asio::local::stream_protocol::socket socket_;
  Receiver receiver_;
  FrameHeader size_ = 0;
  std::string inbox_;
  std::deque<std::pair<FrameHeader, std::string>> outbox_;
};

}  // namespace feedline::workers
