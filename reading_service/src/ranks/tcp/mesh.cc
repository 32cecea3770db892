#include "ranks/tcp/mesh.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read.hpp>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <mutex>
#include <thread>

#include "feedline/core/internal/fork.h"
#include "ranks/connect_deadline.h"
#include "ranks/mailbox.h"

namespace feedline::ranks {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

/// Each message follows its length. This length says that the sender is leaving in good order.
constexpr std::uint64_t kGoodbye = std::numeric_limits<std::uint64_t>::max();

/// The connection to one rank. Any thread may send; all else happens on the mesh's thread.
class Link {
 public:
  Link(asio::io_context& io, Socket socket, int peer, Mailbox& mailbox)
      : descriptor_(socket.release()), stream_(io, descriptor_), peer_(peer), mailbox_(mailbox) {
    const auto set = [&](int level, int option, int value) {
      setsockopt(descriptor_, level, option, &value, sizeof value);
    };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    // An indexed pipe is silent for a whole epoch, and firewalls forget an idle connection within
    // minutes. The probes also notice a machine that has vanished, after three minutes.
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 15);
    set(IPPROTO_TCP, TCP_KEEPCNT, 8);
    read_length();
  }

  /// Writes on the caller's thread as far as the kernel has room, so that a short message survives
  /// even if the process ends at once.
  void send(std::uint64_t length, std::string body) {
    const std::lock_guard lock(mutex_);
    if (broken_) return;
    outbox_.push_back({length, std::move(body)});
    if (outbox_.size() > 1 || write_what_fits()) return;
    asio::post(stream_.get_executor(), [this] { write_when_ready(); });
  }

  /// Whether the peer's kernel has all that was sent. Closing any sooner could discard the rest.
  bool flushed() const {
    const std::lock_guard lock(mutex_);
    int unacknowledged = 0;
    ioctl(descriptor_, SIOCOUTQ, &unacknowledged);
    return broken_ || (outbox_.empty() && unacknowledged == 0);
  }

 private:
  struct Frame {
    std::uint64_t length;
    std::string body;
    std::size_t written = 0;  // of length and body together
  };

  /// Returns whether the outbox is empty now. Needs the mutex.
  bool write_what_fits() {
    while (!outbox_.empty()) {
      Frame& frame = outbox_.front();
      const std::size_t of_length = std::min(frame.written, sizeof frame.length);
      const std::size_t of_body = frame.written - of_length;
      std::array parts{iovec{reinterpret_cast<char*>(&frame.length) + of_length,
                             sizeof frame.length - of_length},
                       iovec{frame.body.data() + of_body, frame.body.size() - of_body}};
      msghdr header{};
      header.msg_iov = parts.data();
      header.msg_iovlen = parts.size();
      const ssize_t count = sendmsg(descriptor_, &header, MSG_NOSIGNAL);
      if (count < 0) {
        if (errno == EAGAIN || errno == EINTR) return false;
        stop_writing();  // Reading goes on to the end of what the peer sent, and reports the loss.
        break;
      }
      frame.written += static_cast<std::size_t>(count);
      if (frame.written == sizeof frame.length + frame.body.size()) outbox_.pop_front();
    }
    return true;
  }

  /// Needs the mutex.
  void stop_writing() {
    broken_ = true;
    outbox_.clear();
    shutdown(descriptor_, SHUT_WR);  // also spares a leaving peer the wait for a delayed ACK
  }

  void write_when_ready() {
    stream_.async_wait(asio::posix::stream_descriptor::wait_write, [this](ErrorCode error) {
      const std::lock_guard lock(mutex_);
      if (!error && !write_what_fits()) write_when_ready();
    });
  }

  template <class Then>
  void read(asio::mutable_buffer into, Then then) {
    asio::async_read(stream_, into, [this, then](ErrorCode error, std::size_t /*count*/) {
      error ? end("its connection broke") : then();
    });
  }

  void read_length() {
    read(asio::buffer(&length_, sizeof length_),
         [this] { length_ == kGoodbye ? end(kClosedItsLoader) : read_body(); });
  }

  void read_body() {
    body_.resize(length_);
    read(asio::buffer(body_), [this] {
      mailbox_.deliver(peer_, std::exchange(body_, {}));
      read_length();
    });
  }

  void end(const char* reason) {
    {
      const std::lock_guard lock(mutex_);
      stop_writing();
    }
    mailbox_.report_closed(peer_, reason);
  }

  int descriptor_;
  asio::posix::stream_descriptor stream_;  // owns the descriptor
  KeptFromChildren kept_{descriptor_};
  int peer_;
  Mailbox& mailbox_;
  std::uint64_t length_ = 0;
  std::string body_;

  mutable std::mutex mutex_;  // guards all below
  std::deque<Frame> outbox_;
  bool broken_ = false;
};

class Mesh final : public Communicator {
 public:
  explicit Mesh(std::vector<Socket> sockets) {
    for (Socket& socket : sockets) {
      const int peer = static_cast<int>(links_.size());
      links_.push_back(socket ? std::make_unique<Link>(io_, std::move(socket), peer, mailbox_)
                              : nullptr);
    }
    thread_ = std::thread([this] { io_.run(); });
  }

  ~Mesh() override {
    mailbox_.close();
    for (const auto& link : links_) {
      if (link) link->send(kGoodbye, {});
    }
    linger_until([this] {
      return std::ranges::all_of(links_, [](const auto& link) { return !link || link->flushed(); });
    });
    io_.stop();
    thread_.join();
  }

  void listen(Listener& listener) override { mailbox_.open(listener); }

  void send(int to, std::string message) override {
    const std::uint64_t length = message.size();
    links_.at(static_cast<std::size_t>(to))->send(length, std::move(message));
  }

 private:
  Mailbox mailbox_;
  asio::io_context io_;
  std::vector<std::unique_ptr<Link>> links_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Communicator> make_mesh(std::vector<Socket> links) {
  return std::make_unique<Mesh>(std::move(links));
}

}  // namespace feedline::ranks
