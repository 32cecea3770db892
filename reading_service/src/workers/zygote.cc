// The zygote: a process that has loaded libraries but no pipe. Each loader's fork server is a fork
// of it, so only the first loader waits for those libraries.

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "workers/sockets.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

class Zygote {
 public:
  explicit Zygote(const WorkerHooks& hooks) : hooks_(hooks) {}

  /// Returns in each new fork server, with the descriptors that it is to inherit.
  std::vector<Descriptor> serve() {
    while (true) {
      std::vector<pollfd> events{{kSocketDescriptor, POLLIN, 0},
                                 {children_.descriptor(), POLLIN, 0}};
      for (const auto& [pid, status] : servers_) events.push_back({status.get(), POLLIN, 0});
      const int patience = servers_.empty() ? static_cast<int>(kZygoteIdleTime.count()) : -1;
      if (poll(events.data(), events.size(), patience) == 0) exit_now(EXIT_SUCCESS);
      children_.take();
      end_servers();
      if (events[0].revents == 0) continue;

      std::optional<ServerRequest> request = receive_request(kSocketDescriptor);
      if (!request || request->descriptors.size() != ServerRequest::kMostDescriptors)
        exit_now(EXIT_SUCCESS);
      if (sound_) preload(request->descriptors);
      const pid_t zygote = getpid();
      const pid_t server = fork_with(sound_ ? hooks_.fork : nullptr);
      setpgid(server, server);
      Descriptor status = std::move(request->descriptors.back());
      request->descriptors.pop_back();
      if (server == 0) {
        bind_to_parent(zygote, "feedline-helper");
        return std::move(request->descriptors);
      }
      servers_.emplace(server, std::move(status));
    }
  }

  /// False once a library has made this process unfit to be copied.
  bool is_sound() const { return sound_; }

 private:
  void preload(const std::vector<Descriptor>& received) {
    const ControlBlock control(out_of_the_way(received[1].get()));
    hooks_.preload(decode_spec(control.spec()).libraries);
    sound_ = can_fork([&](int descriptor) {
      return descriptor < kFirstFree || descriptor == control.file()->descriptor() ||
             std::ranges::count(received, descriptor, &Descriptor::get) > 0 ||
             std::ranges::any_of(
                 servers_, [&](const auto& server) { return server.second.get() == descriptor; });
    });
  }

  /// Reaps the servers that have ended, and those whose loaders have closed the status socket.
  void end_servers() {
    std::erase_if(servers_, [](const auto& server) {
      const auto& [pid, status] = server;
      if (!await_end(pid, {}) && !is_readable(status.get(), {})) return false;
      const std::optional<int> ended = end_group(pid, {});
      if (ended) send_message(status.get(), encode(ProcessEvent{.status = *ended}));
      return true;
    });
  }

  const WorkerHooks& hooks_;
  ChildWatch children_;
  /// Each with the socket on which its loader is told of its end.
  std::map<pid_t, Descriptor> servers_;
  bool sound_ = true;
};

}  // namespace

bool run_zygote(const WorkerHooks& hooks) {
  Zygote zygote(hooks);
  for (int target = kSocketDescriptor; const Descriptor& received : zygote.serve()) {
    dup3(received.get(), target++, O_CLOEXEC);
  }
  return zygote.is_sound();
}

}  // namespace feedline::workers
