#include "workers/server_start.h"

#include <fcntl.h>

#include <array>
#include <csignal>

#include "workers/open_files.h"
#include "workers/sockets.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

/// Schedulers send these to every process of a job, and trainers answer by saving a checkpoint.
constexpr std::array kJobSignals{SIGHUP, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/// Keeps the trainer's handlers from running in a child before that has replaced them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    for (const int signal : kJobSignals) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// A signal that the trainer survives must not end its workers, nor run its handler in them. Unlike
/// SIG_IGN, an empty handler does not pass to the programs that a worker runs.
void disarm_signal_handlers() {
  for (const int signal : kJobSignals) {
    const auto handler = std::signal(signal, [](int /*signal*/) {});
    if (handler == SIG_DFL || handler == SIG_IGN) std::signal(signal, handler);
  }
}

ServerProcess child_server(pid_t pid, Descriptor socket, const ControlBlock& control) {
  control.server_pid() = pid;
  return {std::move(socket), [pid](auto grace) { return end_group(pid, grace); }};
}

/// No exception may carry the child back into the trainer's code.
[[noreturn]] void become_server(const WorkerContext& context, pid_t trainer, int socket) noexcept {
  setpgid(0, 0);
  disarm_signal_handlers();
  bind_to_parent_process(trainer, "feedline-helper");
  try {
    // A process group in the background would be stopped for reading the terminal.
    if (isatty(STDIN_FILENO) != 0)
      dup2(Descriptor(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
    run_fork_server(context, socket, nullptr);
  } catch (...) {
    exit_with_error(socket, std::current_exception());
  }
}

}  // namespace

ServerProcess spawn_server(const Spawner& spawner, const ControlBlock& control, int store) {
  auto [ours, theirs] = socket_pair();
  const pid_t pid =
      spawner.spawn(StartInfo::kForkServer, {theirs.get(), control.file()->descriptor(), store});
  return child_server(pid, std::move(ours), control);
}

ServerProcess fork_server_here(const WorkerHooks& hooks, const engine::PlanPtr& plan,
                               const ControlBlock& control, int store) {
  const OpenFiles files = OpenFiles::find();
  WorkerHooks own = hooks;
  own.init = [&](std::size_t id, std::size_t count) {
    files.unshare();
    std::signal(SIGTERM, SIG_DFL);
    if (hooks.init) hooks.init(id, count);
  };
  const std::vector<std::string> environment = worker_environment();
  std::vector<char*> variables = pointers_to(environment);
  auto [ours, theirs] = socket_pair();
  const pid_t trainer = getpid();

  const SignalsBlocked blocked;
  const pid_t pid = fork_with(hooks.fork);
  if (pid == 0) {
    ours = {};
    // `setenv` takes a lock, which a thread that the child lacks may hold.
    environ = variables.data();
    become_server({own, control, plan, store}, trainer, theirs.get());
  }
  // The child does the same, so the group exists whichever of the two runs first.
  setpgid(pid, pid);
  return child_server(pid, std::move(ours), control);
}

}  // namespace feedline::workers
