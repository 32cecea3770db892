#include "ranks/processes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <string_view>

#include "lines_in.h"
#include "ranks/variables.h"

namespace feedline::ranks {
namespace {

/// The number that a process had in `variable` when it was started.
std::optional<int> initial_number(int pid, const char* variable) {
  const std::string prefix = fmt::format("{}=", variable);
  for (const std::string& entry : lines_in(fmt::format("/proc/{}/environ", pid), '\0')) {
    if (!entry.starts_with(prefix)) continue;
    std::string_view value = std::string_view(entry).substr(prefix.size());
    return take_number(value);
  }
  return std::nullopt;
}

}  // namespace

std::string process_line(int pid, const char* file) {
  const std::vector<std::string> lines = lines_in(fmt::format("/proc/{}/{}", pid, file));
  return lines.empty() ? "" : lines[0];
}

std::optional<ProcessStatus> status_of(int pid) {
  const std::string line = process_line(pid, "stat");
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // after the program's name
  ProcessStatus status;
  char state = 0;
  int session = 0;
  if (fields >> state >> status.parent >> status.group >> session >> status.terminal) return status;
  return std::nullopt;
}

int launcher_process(const char* variable) {
  int pid = getpid();
  // A rank that sets the variable itself, as under torch.multiprocessing, is no launcher either.
  for (bool is_rank = initial_number(pid, variable) || number_in(variable) > 0; is_rank;
       is_rank = initial_number(pid, variable).has_value()) {
    const int parent = status_of(pid).value_or(ProcessStatus()).parent;
    if (parent == 0) break;
    pid = parent;
  }
  return pid;
}

int count_numbered_children(int pid, const char* variable) {
  std::istringstream children(process_line(pid, fmt::format("task/{}/children", pid).c_str()));
  int count = 0;
  for (int child = 0; children >> child;) {
    count = std::max(count, initial_number(child, variable).value_or(-1) + 1);
  }
  return count;
}

}  // namespace feedline::ranks
