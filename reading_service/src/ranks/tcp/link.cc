#include "ranks/tcp/link.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <span>
#include <system_error>
#include <utility>

namespace feedline::ranks {
namespace {

/// The length of a frame without a body.
constexpr std::uint64_t kGoodbye = std::numeric_limits<std::uint64_t>::max();

void set_option(int descriptor, int level, int option, int value) {
  setsockopt(descriptor, level, option, &value, sizeof value);
}

}  // namespace

Link::Link(Socket socket) : socket_(std::move(socket)) {
  set_option(descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
  // An indexed pipe is silent for a whole epoch, and firewalls forget an idle connection within
  // minutes. The probes also notice a machine that has vanished, after three minutes.
  set_option(descriptor(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPINTVL, 15);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPCNT, 8);
}

std::optional<Frame> Link::read(std::uint64_t longest) {
  auto& [header, body, done] = incoming_;
  if (done < sizeof header) {
    done += socket_.read(std::span(reinterpret_cast<char*>(&header), sizeof header).subspan(done));
    if (done < sizeof header) return std::nullopt;
    if (header.length == kGoodbye) {
      // The peer is waiting to see its frames acknowledged, so do not delay that.
      set_option(descriptor(), IPPROTO_TCP, TCP_QUICKACK, 1);
      return Frame{std::exchange(incoming_, {}).header.channel};
    }
    if (header.length > longest) throw std::system_error(EMSGSIZE, std::generic_category());
    body.resize(header.length);
  }
  if (!body.empty()) done += socket_.read(std::span(body).subspan(done - sizeof header));
  if (done < sizeof header + body.size()) return std::nullopt;
  Transfer whole = std::exchange(incoming_, {});
  return Frame{whole.header.channel, std::move(whole.body)};
}

void Link::queue(Frame frame) {
  if (stopped_) return;
  const Header header{frame.channel, frame.body ? frame.body->size() : kGoodbye};
  outbox_.push_back({header, std::move(frame.body).value_or("")});
}

bool Link::write_what_fits() {
  while (!outbox_.empty()) {
    auto& [header, body, done] = outbox_.front();
    const std::size_t of_header = std::min(done, sizeof header);
    const std::size_t of_body = done - of_header;
    std::array parts{iovec{reinterpret_cast<char*>(&header) + of_header, sizeof header - of_header},
                     iovec{body.data() + of_body, body.size() - of_body}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t count = sendmsg(descriptor(), &message, MSG_NOSIGNAL);
    if (count < 0) {
      if (errno == EAGAIN || errno == EINTR) return false;
      write_error_ = errno;
      stop_writing();
      break;
    }
    done += static_cast<std::size_t>(count);
    if (done == sizeof header + body.size()) outbox_.pop_front();
  }
  return true;
}

void Link::stop_writing() {
  stopped_ = true;
  outbox_.clear();
  shutdown(descriptor(), SHUT_WR);
}

bool Link::flushed() const {
  int unacknowledged = 0;
  ioctl(descriptor(), SIOCOUTQ, &unacknowledged);
  return stopped_ || (outbox_.empty() && unacknowledged == 0);
}

}  // namespace feedline::ranks
