#include "ranks/launcher.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>
#include <string>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "ranks/processes.h"
#include "ranks/slurm.h"
#include "ranks/variables.h"

namespace feedline::ranks {
namespace {

std::optional<JobRank> place_in(const char* rank_name, const char* size_name) {
  if (!is_set(rank_name) || !is_set(size_name)) return std::nullopt;
  const std::optional<int> rank = number_in(rank_name);
  const std::optional<int> size = number_in(size_name);
  if (!rank || !size || *rank >= *size) {
    throw DistributedError(fmt::format(
        "the variables {}={} and {}={} name no rank of a job. Correct or unset them, or give "
        "DistributedReadingService a rank and a world_size.",
        rank_name, variable(rank_name), size_name, variable(size_name)));
  }
  return JobRank{*rank, *size};
}

Launch slurm_launch() {
  const SlurmRole role = slurm_role();
  if (role == SlurmRole::kNone) return {};
  const char* size = is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  const std::optional<JobRank> place = place_in("SLURM_PROCID", size);
  if (!place || place->size == 1) return {.place = place};
  if (role == SlurmRole::kShellCommand) {
    return {.warning = fmt::format(
                "this process was started from the shell of srun --pty, so it is not one of the "
                "job's {} tasks, and the data is not divided among those. To run on all of them, "
                "start the program with srun --overlap.",
                place->size)};
  }
  Launch launch{.place = place, .offers_mpi = is_set("PMIX_RANK")};
  if (role == SlurmRole::kTerminalTask) {
    launch.warning = fmt::format(
        "this process holds the terminal of srun --pty, and reads only the share of task 0 of {}. "
        "If the other tasks do not run the same code, as at a prompt, unset SLURM_PROCID to read "
        "all the data.",
        place->size);
  } else if (role == SlurmRole::kUnknown) {
    launch.refusal = fmt::format(
        "Slurm's variables make this process task 0 of {}, but it may be running alone in the "
        "shell of srun --pty, and would then read only a part of the data. If it runs alone, unset "
        "SLURM_PROCID. If srun started it on all tasks, unset SLURM_PTY_PORT.",
        place->size);
  }
  return launch;
}

/// The place given by whatever started this process, or started its torchrun.
Launch outer_launch() {
  if (const auto place = place_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) {
    return {.place = place, .offers_mpi = true};
  }
  // The mpirun of MPICH and its relatives, which Open MPI cannot join.
  if (is_set("MPI_LOCALNRANKS")) return {.place = place_in("PMI_RANK", "PMI_SIZE")};
  return slurm_launch();
}

/// Whether `place` is that of task 0, which Slurm also tells processes that are no task.
bool repeats_idle_slurm_place(const JobRank& place) {
  return place.rank == 0 && variable("SLURM_PROCID") == "0" &&
         number_in("SLURM_NTASKS") == place.size;
}

/// That of the innermost launcher, or null.
const char* local_rank_variable() {
  for (const char* name :
       {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (number_in(name)) return name;
  }
  return nullptr;
}

bool confined_to_one_core() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
  if (CPU_COUNT(&allowed) >= sysconf(_SC_NPROCESSORS_ONLN)) return false;
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings", cpu)) >>
        siblings;
    cores.insert(siblings);
  }
  return cores.size() == 1;
}

}  // namespace

Launch read_launch() {
  Launch outer = outer_launch();
  const std::optional<JobRank> inner = place_in("RANK", "WORLD_SIZE");
  if (!inner) return outer;
  // Scripts often copy mpirun's or srun's variables to the names that torch reads.
  if (is_set("TORCHELASTIC_RUN_ID")) return {.place = inner};
  if (outer.place == inner) return outer;
  if (outer.place || inner->size == 1 || !repeats_idle_slurm_place(*inner)) return {.place = inner};
  return {.place = inner,
          .warning = fmt::format(
              "RANK and WORLD_SIZE make this process rank 0 of {}, but srun did not start it, so "
              "the other ranks' shares may never be read. If it runs alone, unset both.",
              inner->size)};
}

int local_size() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "LOCAL_SIZE"}) {
    if (const std::optional<int> size = number_in(name)) return std::max(*size, 1);
  }
  // Lightning starts the other ranks from the first, which may be an only task of mpirun or srun.
  const int started = is_set("LOCAL_RANK")
                          ? count_numbered_children(launcher_process("LOCAL_RANK"), "LOCAL_RANK")
                          : 0;
  if (started > 1) return started;
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const std::optional<int> size = number_in(name)) return std::max(*size, 1);
  }
  if (const SlurmRole role = slurm_role();
      role != SlurmRole::kNone && role != SlurmRole::kShellCommand) {
    if (const std::optional<int> tasks = slurm_tasks_here(); tasks > 1) return *tasks;
  }
  const std::string_view master = variable("MASTER_ADDR");
  const bool one_machine = master == "localhost" || master == "::1" || master.starts_with("127.");
  return one_machine && is_set("RANK") ? std::max(number_in("WORLD_SIZE").value_or(1), 1) : 1;
}

int local_rank() {
  const char* name = local_rank_variable();
  return name != nullptr ? number_in(name).value_or(0) : 0;
}

int local_launcher() {
  const char* name = local_rank_variable();
  return name != nullptr ? launcher_process(name) : getpid();
}

void warn_if_bound_to_one_core() {
  if (!is_set("OMPI_COMM_WORLD_SIZE") || !confined_to_one_core()) return;
  static std::once_flag once;
  std::call_once(once, [] {
    warn(
        "mpirun has bound this rank, with all its threads and workers, to one core. Pass "
        "--bind-to none to mpirun to let the loader use more.");
  });
}

}  // namespace feedline::ranks
