#include "remote/reactor.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <pthread.h>

#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "remote/process_wide.h"

namespace feedline::io::remote {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

/// A socket that libcurl owns and wants watched.
struct Watch {
  Watch(asio::io_context& io, curl_socket_t socket) : descriptor(io, socket) {}
  ~Watch() { descriptor.release(); }

  Descriptor descriptor;
  int wanted = 0;   // CURL_POLL_IN and CURL_POLL_OUT
  int awaited = 0;  // those for which a wait is pending
};

/// Without its own signal handling, libcurl may raise this when it writes to a closed connection.
void block_sigpipe() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

class AsioReactor final : public Reactor {
 public:
  AsioReactor() {
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "feedline-net");
      block_sigpipe();
      const auto guard = asio::make_work_guard(io_);
      io_.run();
      curl_multi_cleanup(multi_);
    });
  }

  ~AsioReactor() override {
    asio::post(io_, [this] { io_.stop(); });
    thread_.join();
  }

  void post(Action action) override { asio::post(io_, std::move(action)); }

  void after(double seconds, Action action) override {
    const auto timer = std::make_shared<asio::steady_timer>(
        io_, std::chrono::microseconds(static_cast<std::int64_t>(seconds * 1e6)));
    timer->async_wait([timer, action = std::move(action)](ErrorCode) { action(); });
  }

  void add(CURL* handle, std::function<void(CURLcode)> done) override {
    if (const CURLMcode code = curl_multi_add_handle(multi_, handle); code != CURLM_OK) {
      throw DataError(std::string("the download cannot start: ") + curl_multi_strerror(code))
          .unskippable();
    }
    running_[handle] = std::move(done);
  }

  void remove(CURL* handle) override {
    running_.erase(handle);
    curl_multi_remove_handle(multi_, handle);
  }

 private:
  static int on_socket(CURL* /*handle*/, curl_socket_t socket, int what, void* self, void*) {
    auto& reactor = *static_cast<AsioReactor*>(self);
    if (what == CURL_POLL_REMOVE) {
      reactor.watches_.erase(socket);
      return 0;
    }
    std::shared_ptr<Watch>& watch = reactor.watches_[socket];
    if (!watch) watch = std::make_shared<Watch>(reactor.io_, socket);
    watch->wanted = what;
    reactor.await(socket);
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
    auto* reactor = static_cast<AsioReactor*>(self);
    reactor->timer_.cancel();
    if (milliseconds < 0) return 0;
    reactor->timer_.expires_after(std::chrono::milliseconds(milliseconds));
    reactor->timer_.async_wait([reactor](ErrorCode error) {
      if (!error) reactor->act(CURL_SOCKET_TIMEOUT, 0);
    });
    return 0;
  }

  void await(curl_socket_t socket) {
    const auto found = watches_.find(socket);
    if (found == watches_.end()) return;
    const std::shared_ptr<Watch>& watch = found->second;
    for (const int event : {CURL_POLL_IN, CURL_POLL_OUT}) {
      if ((watch->wanted & ~watch->awaited & event) == 0) continue;
      watch->awaited |= event;
      watch->descriptor.async_wait(
          event == CURL_POLL_IN ? Descriptor::wait_read : Descriptor::wait_write,
          [this, socket, event, weak = std::weak_ptr(watch)](ErrorCode) {
            if (weak.expired()) return;
            // Not held any longer: libcurl may close the socket, and open another with its number.
            weak.lock()->awaited &= ~event;
            act(socket, event == CURL_POLL_IN ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
            await(socket);
          });
    }
  }

  void act(curl_socket_t socket, int events) {
    int count = 0;
    curl_multi_socket_action(multi_, socket, events, &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
      if (auto entry = running_.extract(message->easy_handle)) entry.mapped()(message->data.result);
    }
  }

  asio::io_context io_;
  asio::steady_timer timer_{io_};
  std::map<curl_socket_t, std::shared_ptr<Watch>> watches_;
  std::map<CURL*, std::function<void(CURLcode)>> running_;
  CURLM* multi_ = curl_multi_init();
  std::thread thread_;
};

}  // namespace

std::shared_ptr<Reactor> Reactor::shared() {
  struct SharedReactor {
    CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    ForkSafeMutex mutex;  // guards all below
    std::weak_ptr<Reactor> reactor;
    Birthplace birthplace;
  };
  auto& current = process_wide<SharedReactor>();
  const std::lock_guard lock(current.mutex);
  std::shared_ptr<Reactor> reactor = current.reactor.lock();
  if (reactor && current.birthplace.here()) return reactor;

  // A forked child has neither the thread nor any right to its parent's connections.
  reactor.reset(new AsioReactor, [birthplace = Birthplace()](const Reactor* released) {
    if (birthplace.here()) delete released;
  });
  current.reactor = reactor;
  current.birthplace = {};
  return reactor;
}

}  // namespace feedline::io::remote
