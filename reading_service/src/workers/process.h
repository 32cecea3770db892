#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "feedline/reading_service/internal/worker_program.h"
#include "workers/posix.h"

namespace feedline::workers {

/// Where a started process finds its socket, and the files of the control block and the store.
enum Inherited : int { kSocketDescriptor = 3, kControlDescriptor, kStoreDescriptor, kFirstFree };

/// Why a process was started. It travels in an environment variable.
struct StartInfo {
  pid_t parent = 0;
  /// Empty for the fork server.
  std::optional<std::size_t> id{};
  /// As in `Command`.
  std::string name{};

  /// This process's, if a loader started it.
  static std::optional<StartInfo> find();

  /// Removes the variable, so that programs which this process starts do not see it.
  static void erase();
};

/// Starts the fork server or a worker, always with the working folder and the environment that
/// this process had at construction. Launchers' variables are removed, and math libraries get one
/// thread.
class Spawner {
 public:
  explicit Spawner(Command command);

  /// Runs the command with no other descriptors than these and standard output and error. The
  /// fork server leads a process group of its own, out of reach of the terminal's Ctrl-C.
  pid_t spawn(std::optional<std::size_t> id, int socket, int control, int store) const;

 private:
  Command command_;
  std::vector<std::string> environment_;
  std::string folder_;
};

/// Has this process ignore SIGINT, and be killed when the thread that started it ends. `title` is
/// what `top` shows.
void bind_to_parent(pid_t parent, const char* title);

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
