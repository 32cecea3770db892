// The trainer's side of the zygote. zygote.cc has the other.

#include <sys/socket.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "workers/messages.h"
#include "workers/server_start.h"
#include "workers/sockets.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

using namespace std::chrono_literals;

/// A zygote that this process has spawned. It lives as long as this object, or until it is idle for
/// `kZygoteIdleTime`.
class ZygoteHandle {
 public:
  ZygoteHandle(const Spawner& spawner, std::string fingerprint)
      : fingerprint_(std::move(fingerprint)) {
    auto [ours, theirs] = socket_pair();
    // The spare copies keep the numbers free that its fork servers need.
    pid_ = spawner.spawn(StartInfo::kZygote, {theirs.get(), theirs.get(), theirs.get()});
    socket_ = std::move(ours);
  }

  ~ZygoteHandle() {
    if (!birthplace_.here()) return;
    // If the program has reaped it, its pid may be another's by now.
    if (!await_end(pid_, 0ms) || status_of(pid_)) end_group(pid_, 0ms);
  }

  ZygoteHandle(const ZygoteHandle&) = delete;
  ZygoteHandle& operator=(const ZygoteHandle&) = delete;

  /// Whether it will take a request. One that is about to end of idleness is not asked.
  bool serves(const std::string& fingerprint) const {
    const bool expires = servers_ == 0 && Clock::now() - last_used_.load() > kZygoteIdleTime - 5s;
    return birthplace_.here() && fingerprint == fingerprint_ && !expires && !broken_ &&
           !await_end(pid_, 0ms);
  }

  /// Returns the socket on which the zygote tells of the server's end.
  Descriptor start_server(int socket, int control, int store) {
    auto [ours, theirs] = socket_pair();
    ++servers_;
    // If this fails, the loader finds the server's socket closed, and asks a new zygote.
    send_request(socket_.get(), 0, {socket, control, store, theirs.get()});
    return std::move(ours);
  }

  std::optional<int> end_server(int status_socket, std::chrono::milliseconds grace) {
    if (!is_readable(status_socket, grace)) shutdown(status_socket, SHUT_WR);
    const auto message =
        is_readable(status_socket, 500ms) ? receive_message(status_socket) : std::nullopt;
    last_used_ = Clock::now();
    --servers_;
    if (message) return decode_event(*message).status;
    // It is dead, or stuck in an import.
    broken_ = true;
    return await_end(pid_, 100ms) ? status_of(pid_) : std::nullopt;
  }

  bool broken() const { return broken_; }

 private:
  Birthplace birthplace_;
  std::string fingerprint_;
  pid_t pid_ = 0;
  Descriptor socket_;
  std::atomic<int> servers_{0};
  std::atomic<Clock::time_point> last_used_{Clock::now()};
  std::atomic<bool> broken_{false};
};

/// The zygote that new loaders use. Earlier ones live on with the loaders that they serve.
class CurrentZygote {
 public:
  static CurrentZygote& get() {
    static CurrentZygote* const instance = [] {
      // Otherwise it would be left to a process that may never reap it.
      std::atexit([] { get().forget_if([](const ZygoteHandle&) { return true; }); });
      return new CurrentZygote;
    }();
    return *instance;
  }

  std::shared_ptr<ZygoteHandle> find_or_spawn(const Spawner& spawner) {
    const std::string fingerprint = spawner.fingerprint();
    forget_if([&](const ZygoteHandle& zygote) { return !zygote.serves(fingerprint); });
    const std::lock_guard lock(mutex_);
    if (zygote_ && zygote_->serves(fingerprint)) return zygote_;
    auto fresh = std::make_shared<ZygoteHandle>(spawner, fingerprint);
    if (!zygote_) zygote_ = fresh;
    return fresh;
  }

  void forget_if(const std::function<bool(const ZygoteHandle&)>& is_unwanted) {
    std::shared_ptr<ZygoteHandle> old;  // ends after the lock is released
    const std::lock_guard lock(mutex_);
    if (zygote_ && is_unwanted(*zygote_)) old.swap(zygote_);
  }

 private:
  ForkSafeMutex mutex_;  // guards zygote_
  std::shared_ptr<ZygoteHandle> zygote_;
};

}  // namespace

ServerProcess request_server(const Spawner& spawner, const ControlBlock& control, int store) {
  const auto zygote = CurrentZygote::get().find_or_spawn(spawner);
  auto [ours, theirs] = socket_pair();
  const auto status = std::make_shared<Descriptor>(
      zygote->start_server(theirs.get(), control.file()->descriptor(), store));
  return {std::move(ours), [zygote, status](auto grace) {
            const std::optional<int> ended = zygote->end_server(status->get(), grace);
            CurrentZygote::get().forget_if(&ZygoteHandle::broken);
            return ended;
          }};
}

}  // namespace feedline::workers
