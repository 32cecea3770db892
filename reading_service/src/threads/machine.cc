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

#include "ranks/launcher.h"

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

std::vector<fs::path> control_groups(const std::string& controller) {
  std::ifstream groups("/proc/self/cgroup");
  return control_groups_in(groups, controller);
}

/// The first is the address space, and the last the data and stacks.
std::array<std::size_t, 6> pages_in_use() {
  std::array<std::size_t, 6> pages{};
  std::ifstream usage("/proc/self/statm");
  for (std::size_t& count : pages) usage >> count;
  return pages;
}

/// How many cores a process may run on.
double affinity_of(int pid) {
  cpu_set_t allowed;
  if (sched_getaffinity(pid, sizeof allowed, &allowed) != 0)
    return std::thread::hardware_concurrency();
  return CPU_COUNT(&allowed);
}

/// `cores`, or less if the control group in `folder` lists fewer, as in "0-3,8".
double within_cpuset(double cores, const fs::path& folder) {
  for (const char* name : {"cpuset.cpus.effective", "cpuset.effective_cpus"}) {
    std::ifstream list(folder / name);
    int count = 0;
    for (int first = 0; list >> first; list.ignore()) {
      int last = first;
      if (list.peek() == '-') list.ignore() >> last;
      count += last - first + 1;
    }
    if (count > 0) cores = std::min<double>(cores, count);
  }
  return cores;
}

double cores_of_job() {
  // A launcher may give a rank more cores than it has itself.
  double cores = std::max(affinity_of(ranks::local_launcher()), affinity_of(0));
  for (const fs::path& folder : control_groups("cpu")) cores = within_quota(cores, folder);
  for (const fs::path& folder : control_groups("cpuset")) cores = within_cpuset(cores, folder);
  return cores;
}

}  // namespace

std::vector<fs::path> control_groups_in(std::istream& groups, const std::string& controller) {
  const fs::path root = "/sys/fs/cgroup";
  std::vector<fs::path> folders{root, root / controller};
  for (std::string line; std::getline(groups, line);) {
    const std::size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    const bool unified = line.starts_with("0::/");
    // The first version lets controllers share a line, as in "4:cpu,cpuacct:/job".
    std::string names = line.substr(0, path + 1);
    std::ranges::replace(names, ',', ':');
    if (!unified && names.find(":" + controller + ":") == std::string::npos) continue;
    for (fs::path group = line.substr(path + 2); !group.empty(); group = group.parent_path()) {
      folders.push_back((unified ? root : root / controller) / group);
    }
  }
  return folders;
}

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
  const double share = std::ceil(cores_of_job() / std::max(local_ranks, 1));
  return static_cast<std::size_t>(std::max(std::min(share, affinity_of(0)), 1.0));
}

}  // namespace feedline::threads
