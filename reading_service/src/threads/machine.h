// This rank's part of the machine.
#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace feedline::threads {

/// This process's share of the machine: its affinity, and at most its part of what `local_ranks`
/// processes have between them. That is their launcher's affinity, within the quota and the cores
/// of their control group. At least 1.
std::size_t cores_for_rank(int local_ranks);

/// Its share of the memory, in bytes: its part of the machine's or its control group's, within what
/// its resource limits leave.
std::size_t memory_for_rank(int local_ranks);

/// The folders of the control groups that a /proc/PID/cgroup lists for `controller`, and of those
/// above them, in either version.
std::vector<std::filesystem::path> control_groups_in(std::istream& groups,
                                                     const std::string& controller);

/// The bytes that this process has allocated.
std::size_t memory_in_use();

}  // namespace feedline::threads
