#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

#include "workers/messages.h"
#include "workers/sockets.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

/// How long workers get to flush their output and exit by themselves.
constexpr std::chrono::milliseconds kWorkerGrace{100};

/// Becomes readable when a child has ended.
int child_ended = -1;

void on_child_ended(int /*signal*/) {
  const int saved = errno;
  eventfd_write(child_ended, 1);
  errno = saved;
}

class ForkServer {
 public:
  ForkServer(const WorkerContext& context, const Spawner* spawner)
      : context_(context), spawner_(spawner) {
    child_ended = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (child_ended < 0) fail_to("watch the workers");
    std::signal(SIGCHLD, on_child_ended);
  }

  /// Returns when the loader has gone.
  void serve() {
    send_message(kSocketDescriptor, encode(ProcessEvent{}));
    while (true) {
      std::array<pollfd, 2> events{{{kSocketDescriptor, POLLIN, 0}, {child_ended, POLLIN, 0}}};
      poll(events.data(), events.size(), -1);
      if (eventfd_t count = 0; eventfd_read(child_ended, &count) == 0) reap();
      if (events[0].revents == 0) continue;
      const std::optional<ServerRequest> request = receive_request(kSocketDescriptor);
      if (!request) return;
      if (request->socket) {
        workers_[request->id] = start(request->id, request->socket.get());
        context_.control.workers()[request->id].pid = workers_[request->id];
      } else if (const auto worker = workers_.find(request->id); worker != workers_.end()) {
        kill(worker->second, SIGKILL);
      }
    }
  }

  /// Reaps every worker, as the process that would inherit them may never do so.
  void stop_workers() {
    const auto deadline = Clock::now() + kWorkerGrace;
    for (reap(); !workers_.empty() && Clock::now() < deadline; reap()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    for (const auto& [id, pid] : workers_) kill(pid, SIGKILL);
    for (const auto& [id, pid] : workers_) TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  }

 private:
  pid_t start(std::size_t id, int socket) const {
    if (spawner_ != nullptr)
      return spawner_->spawn(id, socket, kControlDescriptor, kStoreDescriptor);
    const pid_t server = getpid();
    std::fflush(nullptr);
    const pid_t child = context_.hooks.fork ? context_.hooks.fork() : fork();
    if (child < 0) fail_to("fork a worker");
    if (child > 0) return child;

    bind_to_parent(server, "feedline-worker");
    std::signal(SIGCHLD, SIG_DFL);
    close(child_ended);
    close(kSocketDescriptor);
    become_worker(id, socket);
  }

  /// No exception may carry a worker back into the fork server's loop.
  [[noreturn]] void become_worker(std::size_t id, int socket) const noexcept {
    run_worker(context_, id, socket);
  }

  void reap() {
    std::erase_if(workers_, [](const auto& worker) {
      ProcessEvent event{.kind = ProcessEvent::Kind::kWorkerEnded, .id = worker.first};
      if (waitpid(worker.second, &event.status, WNOHANG) == 0) return false;
      send_message(kSocketDescriptor, encode(event));
      return true;
    });
  }

  const WorkerContext& context_;
  const Spawner* spawner_;
  std::map<std::size_t, pid_t> workers_;
};

}  // namespace

void run_fork_server(const WorkerContext& context, const Spawner* spawner) {
  ForkServer server(context, spawner);
  server.serve();
  server.stop_workers();
  exit_now(EXIT_SUCCESS);
}

}  // namespace feedline::workers
