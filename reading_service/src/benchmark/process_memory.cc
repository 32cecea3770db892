#include "benchmark/process_memory.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace feedline::benchmarking {
namespace {

// A process may end at any moment. Its files then read as empty.

/// The ids of each process's children, as /proc spells them.
std::map<std::string, std::vector<std::string>> children_by_parent() {
  std::map<std::string, std::vector<std::string>> children;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry("/proc", failed), end; entry != end;
       entry.increment(failed)) {
    const std::string id = entry->path().filename();
    if (id.find_first_not_of("0123456789") != std::string::npos) continue;
    std::string stat;
    std::getline(std::ifstream(entry->path() / "stat"), stat, '\0');
    // The name before these fields is in brackets, and may hold any character.
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    std::string state;
    if (std::string parent; fields >> state >> parent) children[parent].push_back(id);
  }
  return children;
}

std::uint64_t proportional_bytes(const std::string& id) {
  std::ifstream file("/proc/" + id + "/smaps_rollup");
  if (!file) file.open("/proc/" + id + "/smaps");
  std::uint64_t kibibytes = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("Pss:")) kibibytes += std::stoull(line.substr(4));
  }
  return kibibytes * 1024;
}

}  // namespace

std::uint64_t memory_with_descendants() {
  auto children = children_by_parent();
  std::uint64_t bytes = 0;
  for (std::vector<std::string> left{std::to_string(getpid())}; !left.empty();) {
    const std::string id = std::move(left.back());
    left.pop_back();
    bytes += proportional_bytes(id);
    if (const auto found = children.extract(id)) {
      left.insert(left.end(), found.mapped().begin(), found.mapped().end());
    }
  }
  return bytes;
}

}  // namespace feedline::benchmarking
