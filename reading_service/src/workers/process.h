#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "workers/posix.h"

namespace feedline::workers {

/// Has this process ignore SIGINT, and be killed when the thread that started it ends. `title` is
/// what `top` shows.
void bind_to_parent(pid_t parent, const char* title);

/// The same, but this process lives until all of its parent's threads have ended.
void bind_to_parent_process(pid_t parent, const char* title);

/// Lets `poll` wait for this process's children to end, while it exists. A process has at most one.
class ChildWatch {
 public:
  ChildWatch();
  ~ChildWatch();
  ChildWatch(const ChildWatch&) = delete;
  ChildWatch& operator=(const ChildWatch&) = delete;

  int descriptor() const noexcept { return events_.get(); }

  /// Whether a child has ended since the last call.
  bool take() const noexcept;

 private:
  Descriptor events_;
};

/// Whether this process has no other thread, which a child would lack, and no open file or socket,
/// which children would share. Descriptors that `is_own` accepts do not count.
bool can_fork(const std::function<bool(int)>& is_own);

/// Flushes output, and forks by means of `hook` unless that is empty. Throws WorkerError.
pid_t fork_with(const std::function<pid_t()>& hook);

/// Whether the child ends within `patience`, or is not this process's. It is left to be reaped.
bool await_end(pid_t child, std::chrono::milliseconds patience);

/// What `waitpid` will say of a child that has ended, or nothing.
std::optional<int> status_of(pid_t child);

/// Waits up to `grace` for a child to end, kills its process group, and reaps the child. Returns
/// its status, unless somebody else reaped it or the kernel holds on to it.
std::optional<int> end_group(pid_t leader, std::chrono::milliseconds grace);

/// As in "was killed by SIGSEGV" or "exited with code 3".
std::string describe_end(std::optional<int> status);

/// Why a living process cannot run, as in "is stopped by a debugger". Empty if it can.
std::string describe_halt(pid_t process);

/// Flushes output and exits. Exit handlers and destructors belong to the trainer, so none runs.
[[noreturn]] void exit_now(int code);

}  // namespace feedline::workers
