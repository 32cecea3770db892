#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "feedline/pipes/internal/pace.h"
#include "loader/runtime.h"
#include "loader/steps/step_source.h"
#include "stats/recorder.h"

namespace feedline::loading {

/// Consecutive steps that were computed together.
struct Steps {
  std::vector<StepFacts> facts;
  /// A batch for each step, or an error. The epoch's end has no batch, and is alone in its Steps.
  engine::Result result;
  stats::Measurements measurements{};
};

/// Submits steps to an executor, and returns the results in order. Several cheap steps run in one
/// task, and an expensive step is split across threads. Steps that a task returns unfinished are
/// submitted again when there is memory for them. One thread may add while another takes. It must
/// be owned by a `shared_ptr`, which running tasks share.
class StepQueue : public std::enable_shared_from_this<StepQueue> {
 public:
  /// `executor` is one of the runtime's, which must outlive every call of `add` and `take`.
  StepQueue(Runtime& runtime, engine::Executor& executor, std::uint64_t prefetch);

  /// How many samples the next task should have. It may be less than one step's.
  std::uint64_t wanted_samples() const;

  /// `task` holds the input of the steps in `facts`, which took the work in `spans`.
  void add(std::vector<StepFacts> facts, engine::Task task, engine::Spans spans);

  /// Adds what needs no computing: an end or an error.
  void add(Steps steps);

  /// Whether more steps should be added now. `wait_for_room` throws Cancelled.
  bool has_room() const;
  void wait_for_room();

  /// The oldest steps, if they are finished within `patience`.
  std::optional<Steps> take(std::chrono::milliseconds patience);

  /// Up to `count` of what `take` would return at once. The taker's thread may change them.
  std::vector<std::shared_ptr<Steps>> peek(std::size_t count) const;

  /// How many steps `take` is waiting for.
  std::size_t awaited() const;

  /// Ends the tasks and the waits.
  void cancel();
  const engine::CancellationPtr& cancellation() const noexcept { return cancellation_; }

 private:
  struct Slot {
    Steps steps{};
    std::uint64_t samples = 0;
    std::size_t tasks = 0;
    bool finished = false;
    /// Set if a task has returned these steps unfinished. `join` then has their input.
    bool waits = false;
    engine::Hold hold{};
    engine::Pace::Time time{};
    // The task that makes the batches. If the step is split, it joins the pieces' results.
    engine::Task join{};
    std::vector<engine::Result> pieces{};
    std::size_t pieces_left = 0;
  };
  using SlotPtr = std::shared_ptr<Slot>;

  bool has_room_locked() const;
  bool needs_more_steps() const;
  bool fits_in_memory() const;
  std::uint64_t piece_size(const engine::Task& task, std::uint64_t samples) const;
  std::vector<engine::Task> split(const engine::Task& task, engine::Samples input,
                                  std::uint64_t samples, std::uint64_t size) const;
  void piece_done(const SlotPtr& slot, std::size_t index, engine::Result result);
  void join(const SlotPtr& slot);
  void finish(const SlotPtr& slot, engine::Result result);
  void prepare_batches(engine::Result& result) const;
  void deliver(const SlotPtr& slot, engine::Result result);
  void put_back(const SlotPtr& slot, engine::Result& result);
  SlotPtr next_to_resubmit();
  void count_in(Slot& slot, bool is_first);

  engine::PlanPtr plan_;
  engine::Executor& executor_;
  std::shared_ptr<gpu::Prefetcher> prefetcher_;
  engine::Capacity capacity_;
  threads::ThreadPool& pool_;
  const BatchPreparer* preparer_;  // may be null
  std::uint64_t prefetch_;
  engine::BudgetPtr budget_;
  engine::CancellationPtr cancellation_ = std::make_shared<engine::Cancellation>();

  mutable std::mutex mutex_;  // guards the rest, and the slots
  std::condition_variable room_;
  std::condition_variable finished_;
  std::deque<SlotPtr> slots_;
  std::size_t batches_ = 0;  // slots that have a task, unlike an end or an error
  std::size_t tasks_ = 0;
  std::size_t waiting_ = 0;  // slots with `waits` set
  std::deque<SlotPtr> unjoined_;
  bool joining_ = false;
  /// Brief tasks are queued twice as deep, so that the adder wakes once for several.
  bool brief_ = false;
  engine::Pace pace_;
  engine::Hold taken_hold_;
};

}  // namespace feedline::loading
