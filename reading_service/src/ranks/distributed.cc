#include "feedline/reading_service/distributed.h"

#include <fmt/format.h>

#include <atomic>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/reading_service/internal/torch_groups.h"
#include "feedline/reading_service/rendezvous.h"
#include "ranks/launcher.h"
#include "ranks/mpi_module.h"

namespace feedline {
namespace {

TorchGroups& torch_groups() {
  static TorchGroups groups{[] { return nullptr; }, [](int, int) { return nullptr; }};
  return groups;
}

void use_group(const GroupPtr& group, Ranks& ranks) {
  ranks.rank = group->rank();
  ranks.world_size = group->size();
  if (ranks.world_size == 1) return;
  ranks.connect = [group, timeout = ranks.timeout](const Poll& poll) {
    return group->connect(timeout, poll);
  };
}

/// Leaves MPI alone until the loader starts, so that the program may still initialise it.
void use_mpi_world(Ranks& ranks) {
  ranks.connect = [rank = ranks.rank, size = ranks.world_size,
                   timeout = ranks.timeout](const Poll& poll) {
    return ranks::mpi_module().connect_world(rank, size, timeout, poll);
  };
}

/// The complaint waits for the loader's start, since a process group may be initialised by then.
void refuse_to_start(Ranks& ranks, const std::string& complaint) {
  ranks.connect = [complaint](const Poll&) -> std::unique_ptr<Communicator> {
    throw DistributedError(complaint);
  };
}

void demand_torch(Ranks& ranks) {
  refuse_to_start(
      ranks,
      "the torch backend needs Python with PyTorch, and either an initialised process group or "
      "the variables MASTER_ADDR and MASTER_PORT. Call torch.distributed.init_process_group "
      "before iterating, or start the job with torchrun.");
}

/// Ranks that communicate need no warning, since connecting shows whether the others exist.
void report_doubts(const ranks::Launch& launch, Ranks& ranks) {
  if (ranks.connect) return;
  if (!launch.refusal.empty()) refuse_to_start(ranks, launch.refusal);
  static std::atomic<bool> warned{false};
  if (!launch.warning.empty() && !warned.exchange(true)) warn(launch.warning);
}

[[noreturn]] void refuse_mpi(int world_size) {
  throw DistributedError(fmt::format(
      "this process is one of {} ranks, but MPI would see it alone. For the MPI backend start the "
      "job with Open MPI's mpirun or with srun --mpi=pmix; otherwise leave the backend on auto.",
      world_size));
}

void use_launcher(const ranks::Launch& launch, Backend backend, Ranks& ranks) {
  if (!launch.place || launch.place->size == 1) return;
  ranks.rank = launch.place->rank;
  ranks.world_size = launch.place->size;
  if (launch.offers_mpi && backend != Backend::kTorch) {
    use_mpi_world(ranks);
  } else if (backend == Backend::kMpi) {
    refuse_mpi(ranks.world_size);
  } else if (const GroupPtr group = torch_groups().launched(ranks.rank, ranks.world_size)) {
    use_group(group, ranks);
  } else if (backend == Backend::kTorch) {
    demand_torch(ranks);
  }
}

}  // namespace

void set_torch_groups(TorchGroups groups) { torch_groups() = std::move(groups); }

DistributedReadingService::DistributedReadingService(DistributedOptions options)
    : options_(std::move(options)) {
  if (!(options_.timeout > 0)) {
    throw std::invalid_argument(
        fmt::format("timeout must be a positive number of seconds, not {}", options_.timeout));
  }
  if (options_.rank.has_value() != options_.world_size.has_value()) {
    throw std::invalid_argument("give rank and world_size together, or neither");
  }
  if (!options_.rank) return;
  if (options_.group) {
    throw std::invalid_argument("give either a group, or rank and world_size, but not both");
  }
  if (*options_.rank < 0 || *options_.rank >= *options_.world_size) {
    throw std::invalid_argument(fmt::format(
        "rank must be at least 0 and below world_size, but rank is {} and world_size {}",
        *options_.rank, *options_.world_size));
  }
}

std::optional<Ranks> DistributedReadingService::ranks() const {
  ranks::warn_if_bound_to_one_core();
  Ranks found{.local_size = ranks::local_size(), .timeout = options_.timeout};
  if (options_.rank) {
    found.rank = *options_.rank;
    found.world_size = *options_.world_size;
  } else if (options_.group) {
    use_group(options_.group, found);
  } else if (const GroupPtr torch = torch_groups().initialised();
             torch && options_.backend != Backend::kMpi) {
    use_group(torch, found);
  } else {
    const ranks::Launch launch = ranks::read_launch();
    if (torch && torch->size() > 1 && !launch.offers_mpi) refuse_mpi(torch->size());
    use_launcher(launch, options_.backend, found);
    report_doubts(launch, found);
  }
  return found;
}

}  // namespace feedline
