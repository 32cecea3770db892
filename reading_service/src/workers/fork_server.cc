#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>

#include "workers/messages.h"
#include "workers/sockets.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

/// How long workers get to exit by themselves. One that is between tasks may be flushing a queue.
constexpr std::chrono::milliseconds kBusyGrace{100};
constexpr std::chrono::milliseconds kIdleGrace{600};

class ForkServer {
 public:
  ForkServer(const WorkerContext& context, int socket, const Spawner* spawner)
      : context_(context), socket_(socket), spawner_(spawner) {}

  /// Returns when the loader has gone.
  void serve() {
    send_message(socket_, encode(ProcessEvent{}));
    while (true) {
      std::array<pollfd, 2> events{{{socket_, POLLIN, 0}, {children_->descriptor(), POLLIN, 0}}};
      poll(events.data(), events.size(), -1);
      if (children_->take()) reap();
      if (events[0].revents == 0) continue;
      const std::optional<ServerRequest> request = receive_request(socket_);
      if (!request) return;
      if (!request->descriptors.empty()) {
        workers_[request->id] = start(request->id, request->descriptors[0].get());
        context_.control.workers()[request->id].pid = workers_[request->id];
      } else if (const auto worker = workers_.find(request->id); worker != workers_.end()) {
        kill(worker->second, SIGKILL);
      }
    }
  }

  /// Reaps every worker, as the process that would inherit them may never do so.
  void stop_workers() {
    const auto has_time = [this, start = Clock::now()](const auto& worker) {
      const WorkerStatus& status = context_.control.workers()[worker.first];
      const bool is_idle = spawner_ == nullptr && status.running == 0 && !status.initialising;
      return Clock::now() - start < (is_idle ? kIdleGrace : kBusyGrace);
    };
    for (reap(); std::ranges::any_of(workers_, has_time); reap()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    for (const auto& [id, pid] : workers_) kill(pid, SIGKILL);
    for (const auto& [id, pid] : workers_) TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  }

 private:
  pid_t start(std::size_t id, int socket) {
    if (spawner_ != nullptr) {
      return spawner_->spawn(static_cast<long>(id), {socket, kControlDescriptor, kStoreDescriptor});
    }
    const pid_t server = getpid();
    if (const pid_t child = fork_with(context_.hooks.fork); child > 0) return child;

    bind_to_parent(server, "feedline-worker");
    children_.reset();
    close(socket_);
    become_worker(id, socket);
  }

  /// No exception may carry a worker back into the fork server's loop.
  [[noreturn]] void become_worker(std::size_t id, int socket) const noexcept {
    run_worker(context_, id, socket);
  }

  void reap() {
    std::erase_if(workers_, [this](const auto& worker) {
      ProcessEvent event{.kind = ProcessEvent::Kind::kWorkerEnded, .id = worker.first};
      if (waitpid(worker.second, &event.status, WNOHANG) == 0) return false;
      send_message(socket_, encode(event));
      return true;
    });
  }

  const WorkerContext& context_;
  int socket_;
  const Spawner* spawner_;
  std::optional<ChildWatch> children_{std::in_place};
  std::map<std::size_t, pid_t> workers_;
};

}  // namespace

void run_fork_server(const WorkerContext& context, int socket, const Spawner* spawner) {
  ForkServer server(context, socket, spawner);
  server.serve();
  server.stop_workers();
  exit_now(EXIT_SUCCESS);
}

}  // namespace feedline::workers
