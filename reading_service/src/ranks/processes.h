// What /proc tells about the processes that started this one.
#pragma once

#include <optional>
#include <string>

namespace feedline::ranks {

/// The first line of one of a process's files in /proc. Empty if the process is gone or hidden.
std::string process_line(int pid, const char* file);

struct ProcessStatus {
  int parent = 0;
  int group = 0;
  int terminal = 0;  ///< 0 for none
};

std::optional<ProcessStatus> status_of(int pid);

/// The process that gave this machine's ranks their numbers in `variable`: the nearest one above
/// this that was started without it. Under Lightning, that is the first rank itself.
int launcher_process(const char* variable);

/// One more than the highest number in `variable` that a child of `pid` was started with.
int count_numbered_children(int pid, const char* variable);

}  // namespace feedline::ranks
