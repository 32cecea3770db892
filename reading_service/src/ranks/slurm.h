#pragma once

#include <cstdint>
#include <optional>

namespace feedline::ranks {

/// What a process is to the job step that Slurm's variables describe. Task 0's variables also reach
/// processes that run alone, so they do not prove that the other tasks run the same program.
enum class SlurmRole : std::uint8_t {
  kNone,          ///< outside Slurm, or in a batch script or salloc's shell
  kTask,          ///< one of the tasks that srun started, or its child
  kTerminalTask,  ///< the task that holds the terminal of `srun --pty`, which may be a prompt
  kShellCommand,  ///< a command that was typed into the shell of `srun --pty`
  kUnknown,       ///< a task or a typed command: the task's process cannot be seen from here
};

SlurmRole slurm_role();

/// How many of the step's tasks run on this machine.
std::optional<int> slurm_tasks_here();

}  // namespace feedline::ranks
