#include "ranks/slurm.h"

#include <unistd.h>

#include <string>

#include "ranks/processes.h"
#include "ranks/variables.h"

namespace feedline::ranks {
namespace {

std::optional<ProcessStatus> task_process(int pid) {
  const std::optional<ProcessStatus> task = status_of(pid);
  if (!task) return std::nullopt;
  // In a container, the number may belong to another process. Some clusters hide the daemon.
  const std::string daemon = process_line(task->parent, "comm");
  if (pid != getpid() && !daemon.empty() && daemon != "slurmstepd") return std::nullopt;
  return task;
}

/// sbatch passes on the step variables of the task or shell that called it.
bool is_batch_script_with_stale_step() {
  const bool only_task_here = variable("SLURM_GTIDS") == "0";
  if (only_task_here && is_set("SLURM_STEP_TASKS_PER_NODE") && slurm_tasks_here() > 1) return true;
  const std::optional<int> pid = number_in("SLURM_TASK_PID");
  const std::optional<ProcessStatus> task = pid ? task_process(*pid) : std::nullopt;
  if (!pid || !task) return false;
  return process_line(*pid, "cmdline").find("/slurm_script") != std::string::npos ||
         process_line(task->parent, "cmdline").find(".batch]") != std::string::npos;
}

/// `srun --pty` gives a terminal to task 0 alone, so the other tasks' shells end at once. The tasks
/// of a further srun inherit SLURM_PTY_PORT, but have no terminal.
SlurmRole role_under_pty() {
  const std::optional<int> pid = number_in("SLURM_TASK_PID");
  if (!pid) return SlurmRole::kShellCommand;  // srun names the process of each task that it starts.
  const std::optional<ProcessStatus> task = task_process(*pid);
  if (!task) return SlurmRole::kUnknown;
  if (task->terminal == 0) return SlurmRole::kTask;
  // An interactive shell puts each command in a process group of its own. A script does not.
  return task->group == getpgrp() ? SlurmRole::kTerminalTask : SlurmRole::kShellCommand;
}

}  // namespace

SlurmRole slurm_role() {
  if (!is_set("SLURM_PROCID")) return SlurmRole::kNone;
  if (variable("SLURM_PROCID") != "0") return SlurmRole::kTask;
  // A batch script or salloc's shell has no step number, or one outside the range of int.
  const bool in_step = number_in("SLURM_STEP_ID") || number_in("SLURM_STEPID");
  const bool in_job = is_set("SLURM_JOB_ID") || is_set("SLURM_JOBID");
  if ((in_job && !in_step) || is_batch_script_with_stale_step()) return SlurmRole::kNone;
  return is_set("SLURM_PTY_PORT") ? role_under_pty() : SlurmRole::kTask;
}

/// Slurm lists the tasks of all nodes, with runs shortened: "2(x3),1".
std::optional<int> slurm_tasks_here() {
  std::string_view list = variable("SLURM_STEP_TASKS_PER_NODE");
  if (list.empty()) list = variable("SLURM_TASKS_PER_NODE");
  int node = number_in("SLURM_NODEID").value_or(0);
  while (const std::optional<int> tasks = take_number(list)) {
    int nodes = 1;
    if (list.starts_with("(x")) {
      list.remove_prefix(2);
      nodes = take_number(list).value_or(1);
    }
    if (node < nodes) return tasks;
    node -= nodes;
    const std::size_t comma = list.find(',');
    list = comma == std::string_view::npos ? "" : list.substr(comma + 1);
  }
  return std::nullopt;
}

}  // namespace feedline::ranks
