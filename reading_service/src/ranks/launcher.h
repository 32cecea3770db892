#pragma once

#include <optional>
#include <string>

namespace feedline::ranks {

/// A process's place in its job, as a launcher's variables give it.
struct JobRank {
  int rank = 0;
  int size = 1;

  bool operator==(const JobRank&) const = default;
};

/// What the environment says about how this process was started.
struct Launch {
  /// From the innermost launcher: torchrun, then mpirun, then srun. Nothing outside all three.
  std::optional<JobRank> place{};
  /// Whether MPI_Init would give this process that same place.
  bool offers_mpi = false;
  /// Set if the variables may be wrong about the place. Unless connecting to the other ranks will
  /// test it, the loader logs `warning`, or throws `refusal` when it starts.
  std::string warning{};
  std::string refusal{};
};

/// Throws DistributedError for variables that name no valid place.
Launch read_launch();

/// How many of the job's ranks run on this machine, or 1 if nothing shows that.
int local_size();

/// This rank's number among those on this machine, or 0 if no launcher says so.
int local_rank();

/// The id of the process that started this machine's ranks, or else of this one.
int local_launcher();

/// Warns, once in a process, if mpirun has confined it to a single core.
void warn_if_bound_to_one_core();

}  // namespace feedline::ranks
