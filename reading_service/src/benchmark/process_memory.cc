#include "benchmark/process_memory.h"

#include <unistd.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lines_in.h"
#include "ranks/processes.h"

namespace feedline::benchmarking {
namespace {

// A process may end at any moment. Its files then read as empty.

/// The ids of each process's children.
std::map<int, std::vector<int>> children_by_parent() {
  std::map<int, std::vector<int>> children;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry("/proc", failed), end; entry != end;
       entry.increment(failed)) {
    const std::string id = entry->path().filename();
    if (id.find_first_not_of("0123456789") != std::string::npos) continue;
    if (const auto status = ranks::status_of(std::stoi(id)))
      children[status->parent].push_back(std::stoi(id));
  }
  return children;
}

std::uint64_t proportional_bytes(int id) {
  const std::string folder = "/proc/" + std::to_string(id);
  std::vector<std::string> lines = lines_in(folder + "/smaps_rollup");
  if (lines.empty()) lines = lines_in(folder + "/smaps");
  std::uint64_t kibibytes = 0;
  for (const std::string& line : lines) {
    if (line.starts_with("Pss:")) kibibytes += std::stoull(line.substr(4));
  }
  return kibibytes * 1024;
}

}  // namespace

std::uint64_t memory_with_descendants() {
  auto children = children_by_parent();
  std::uint64_t bytes = 0;
  for (std::vector<int> left{getpid()}; !left.empty();) {
    const int id = left.back();
    left.pop_back();
    bytes += proportional_bytes(id);
    if (const auto found = children.extract(id)) {
      left.insert(left.end(), found.mapped().begin(), found.mapped().end());
    }
  }
  return bytes;
}

}  // namespace feedline::benchmarking
