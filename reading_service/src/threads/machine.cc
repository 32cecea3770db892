#include "threads/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace feedline::threads {
namespace {

namespace fs = std::filesystem;

/// `cores`, or less if the control group in `folder` has a quota. Handles both versions.
double within_quota(double cores, const fs::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min(cores, quota / period) : cores;
}

/// The folders of this process's control groups and of those above them, in either version.
std::vector<fs::path> control_groups(const std::string& controller) {
  const fs::path root = "/sys/fs/cgroup";
  std::vector<fs::path> folders{root, root / controller};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::size_t path = line.find(":/");
    const bool unified = line.starts_with("0::/");
    if (!unified && !line.substr(0, path).ends_with(":" + controller)) continue;
    for (fs::path group = line.substr(path + 2); !group.empty(); group = group.parent_path()) {
      folders.push_back((unified ? root : root / controller) / group);
    }
  }
  return folders;
}

/// The first is the address space, and the last the data and stacks.
std::array<std::size_t, 6> pages_in_use() {
  std::array<std::size_t, 6> pages{};
  std::ifstream usage("/proc/self/statm");
  for (std::size_t& count : pages) usage >> count;
  return pages;
}

double cores_of_job() {
  double cores = std::thread::hardware_concurrency();
  for (const fs::path& folder : control_groups("cpu")) cores = within_quota(cores, folder);
  return cores;
}

}  // namespace

std::size_t memory_in_use() {
  return pages_in_use().back() * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

std::size_t memory_for_rank(int local_ranks) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page;
  for (const fs::path& folder : control_groups("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::size_t limit = 0; std::ifstream(folder / name) >> limit)
        bytes = std::min(bytes, limit);
    }
  }
  bytes /= static_cast<std::size_t>(std::max(local_ranks, 1));

  const auto pages = pages_in_use();
  for (const auto& [resource, used] : {std::pair(RLIMIT_AS, pages[0]), {RLIMIT_DATA, pages[5]}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    // Part of what is in use may be free for reuse.
    const std::size_t left = limit.rlim_cur - std::min(used * page, limit.rlim_cur / 4 * 3);
    bytes = std::min(bytes, left);
  }
  return bytes;
}

std::size_t cores_for_rank(int local_ranks) {
  double cores = std::ceil(cores_of_job() / std::max(local_ranks, 1));
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    cores = std::min<double>(cores, CPU_COUNT(&allowed));
  }
  return static_cast<std::size_t>(std::max(cores, 1.0));
}

}  // namespace feedline::threads
