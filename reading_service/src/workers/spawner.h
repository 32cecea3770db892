#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "feedline/reading_service/internal/worker_program.h"
#include "workers/posix.h"

namespace feedline::workers {

/// Where a spawned process finds its socket, and the files of the control block and the store.
enum Inherited : int { kSocketDescriptor = 3, kControlDescriptor, kStoreDescriptor, kFirstFree };

/// Why a process was spawned. It travels in an environment variable.
struct StartInfo {
  static constexpr long kForkServer = -1;
  static constexpr long kZygote = -2;

  pid_t parent = 0;
  /// One of the above, or a worker's id.
  long role = kForkServer;
  /// As in `Command`.
  std::string name{};

  /// This process's, if a loader started it.
  static std::optional<StartInfo> find();

  /// Removes the variable, so that programs which this process starts do not see it.
  static void erase();
};

/// This process's environment without launchers' variables, and with one thread for math libraries.
std::vector<std::string> worker_environment();

/// As `exec` takes them, ending in null.
std::vector<char*> pointers_to(const std::vector<std::string>& texts);

/// A copy of `descriptor` whose number is none of the inherited ones.
Descriptor out_of_the_way(int descriptor);

/// Runs a command, always with the working folder and the `worker_environment` that this process
/// had at construction.
class Spawner {
 public:
  explicit Spawner(Command command);

  /// The process has no other descriptors than `inherited` and standard output and error. Unless it
  /// is a worker, it leads a process group of its own, out of reach of the terminal's Ctrl-C.
  pid_t spawn(long role, std::array<int, 3> inherited) const;

  /// Text that differs whenever a process that this thread spawned now would start otherwise.
  std::string fingerprint() const;

 private:
  Command command_;
  std::vector<std::string> environment_;
  std::string folder_;
};

}  // namespace feedline::workers
