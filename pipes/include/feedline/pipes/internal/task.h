#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "feedline/core/random.h"
#include "feedline/pipes/internal/batch_memory.h"
#include "feedline/pipes/internal/budget.h"
#include "feedline/pipes/internal/call.h"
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
  /// Set for an epoch that began under version 1 of the state, where size never ends a
  /// generator's run of items under one Call.
  bool whole_spells = false;
};

/// How much memory a task may take. Its size was chosen from earlier samples, which its own may
/// outgrow.
struct Allowance {
  static constexpr std::size_t kAny = ~std::size_t{0} >> 2U;

  /// A stage that has made this many bytes ends with the step that it is in, and the task hands
  /// back the rest.
  std::size_t pause_at = kAny;
  /// What cannot be handed back is an error if it is larger.
  std::size_t limit = kAny;

  // These stay in the rank's process, and may be null.
  BudgetPtr budget{};
  /// Whether the task hands back all its work while the budget is spent.
  bool can_wait = false;
  /// What all the tasks that share a step have made.
  std::shared_ptr<std::atomic<std::int64_t>> shared{};

  static Allowance of(const BudgetPtr& budget, bool can_wait) {
    return {budget->task_bytes(), budget->limit(), budget, can_wait};
  }
};

/// A run of per-sample stages over a few samples. Tasks are pure: any runner of the same plan, in
/// any process, gives the same result, as often as it is asked.
struct Task {
  /// How many results it gives: its steps, or else its inputs.
  std::size_t size() const noexcept {
    return steps.empty() ? refs.size() + samples.size() : steps.size();
  }
  /// How many inputs the first `count` results take.
  std::size_t inputs_of(std::size_t count) const noexcept;
  /// Moves the work for its first `count` results to a task of their own.
  Task take_front(std::size_t count);
  /// A task with the same stages and settings, and no input.
  Task blank() const { return {top, bottom, key, rank, epoch, {}, {}, {}, {}, omitted}; }

  /// The stages after `bottom`, up to and including `top`, are applied.
  StageId top = kNoStage;
  StageId bottom = kNoStage;
  /// A hash of the seed, the epoch and, in a stream, the pass. Its random numbers derive from it.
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
  /// The excluded records that its indexed batches must leave out.
  std::vector<Origin> omitted{};

  /// Rows of a batch for the plan's placed stage to write. Only for executors that share memory.
  std::vector<OutputSlot> destination{};
  /// May be null. Once it is raised, the task may end early with any result.
  CancellationPtr cancellation{};
  /// Where the task's batches are best made. Null if that is of no account.
  std::shared_ptr<BatchMemory> batch_memory{};
  /// An executor may set it, to have caches use it instead of their own.
  SampleStore* store = nullptr;
  Allowance allowance{};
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

  /// The most bytes that one stage added.
  std::size_t growth = 0;
  /// What the task has handed back, in order. Their results would follow `samples`. Each has only
  /// its `bottom` and its input.
  std::vector<Task> rest{};
};

}  // namespace feedline::engine
