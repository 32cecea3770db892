#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "feedline/core/random.h"
#include "feedline/pipes/internal/batch_memory.h"
#include "feedline/pipes/internal/cancellation.h"
#include "feedline/pipes/internal/sample.h"
#include "feedline/pipes/internal/span.h"

namespace feedline::engine {

class SampleStore;

/// The key from which all of an epoch's random choices derive.
constexpr std::uint64_t epoch_key(std::uint64_t seed, std::uint64_t epoch) noexcept {
  return derive(derive(0, seed), epoch);
}

/// One batch for the stage that cuts steps.
struct StepSpec {
  std::uint64_t number = 0;  ///< its place among all ranks' batches
  std::uint64_t size = 0;
};

/// Asks for the items of a `flatmap`. A task stops early once it has enough, and leaves its
/// generator suspended under `ticket` for the next task. A runner that does not have it starts the
/// sample again and discards `first_item` items, so going to the same runner only saves time.
struct Expansion {
  std::uint64_t ticket = 0;
  std::uint64_t first_item = 0;  ///< of the first sample
  std::uint64_t limit = 0;       ///< 0 only releases the ticket
};

/// A run of per-sample stages over a few samples. Tasks are pure: any runner of the same plan, in
/// any process, gives the same result, as often as it is asked.
struct Task {
  /// The stages after `bottom`, up to and including `top`, are applied.
  StageId top = kNoStage;
  StageId bottom = kNoStage;
  /// Stands for the seed, the epoch and, in a stream, the pass.
  std::uint64_t key = 0;
  /// For messages.
  int rank = 0;
  /// For users' objects that ask for it. Random numbers depend on `key` alone.
  std::uint64_t epoch = 0;

  /// The input: elements of `bottom` to read, or else its output.
  Refs refs{};
  Samples samples{};

  /// How the input divides into batches, if the plan's batch stage is among those applied.
  std::vector<StepSpec> steps{};
  std::optional<Expansion> expansion{};

  /// Rows of a batch for the plan's placed stage to write. Only for executors that share memory.
  std::optional<Tensor> destination{};
  /// May be null. Once it is raised, the task may end early with any result.
  CancellationPtr cancellation{};
  /// Where the task's batches are best made. Null if that is of no account.
  std::shared_ptr<BatchMemory> batch_memory{};
  /// An executor may set it, to have caches use it instead of their own.
  SampleStore* store = nullptr;
};

struct Result {
  /// One for each input or step, in order. For an expansion, all the items.
  Samples samples{};
  /// For an expansion: how many items came from each input that was started, and whether the last
  /// of those has more.
  std::vector<std::uint64_t> counts{};
  bool suspended = false;
  /// Set if the whole task failed. It is never skipped.
  std::exception_ptr error{};
  /// The time spent working, in all and by stage.
  double seconds = 0;
  Spans spans{};
};

}  // namespace feedline::engine
