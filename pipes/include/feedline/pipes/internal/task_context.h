#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/task.h"

namespace feedline::engine {

/// What a running task has made, against its allowance.
struct TaskMemory {
  /// The error of a sample that a stage has left for another task. It never leaves the task.
  static const std::exception_ptr& put_off();

  /// Whether the task's work can be divided.
  bool divisible = false;
  /// The bytes that the task has added, in all and when the running stage began or paused.
  std::int64_t grown = 0;
  std::int64_t base = 0;
  bool paused = false;
};

/// What a stage may use while a task runs it.
class TaskContext {
 public:
  TaskContext(const Plan& plan, StageId stage, const Task& task, Allocator& allocator,
              Progress* progress, TaskMemory* load = nullptr);

  const Plan& plan() const noexcept { return plan_; }
  StageId stage() const noexcept { return stage_; }
  const Call::Setting& call_setting() const noexcept { return setting_; }
  Allocator& allocator() const noexcept { return *setting_.allocator; }

  /// For tensors that are whole batches.
  Allocator& batch_allocator() const noexcept {
    return task_.batch_memory ? *task_.batch_memory : allocator();
  }

  const Allowance& allowance() const noexcept { return task_.allowance; }

  /// As in `Task::omitted`.
  std::span<const Origin> omitted() const noexcept { return task_.omitted; }

  /// Whether the stage must note the lineage of what it joins. The loader finds that of an indexed
  /// plan by itself, and only if it is asked.
  bool traces() const noexcept {
    return !plan_.indexed() || plan_[stage_].cached || !omitted().empty();
  }

  /// As in `Task::store`.
  SampleStore* store() const noexcept { return task_.store; }

  /// The stage's random key for one pass.
  std::uint64_t key(std::uint64_t pass) const noexcept;

  /// Calls `function(sample, index)` for each good sample, and keeps what it throws as that
  /// sample's error. `column` helps to name the sample. Throws what no sample is to blame for.
  /// Once the task has used up its allowance, the other samples are left for a later one.
  template <class F>
  void each(std::span<Sample> samples, const Column& column, const F& function) const {
    std::size_t end = must_wait() ? 0 : samples.size();
    for (std::size_t index = 0; index < end; ++index) {
      Sample& sample = samples[index];
      if (!sample.good()) continue;
      begin(sample.origin);
      try {
        function(sample, index);
      } catch (...) {
        sample.error = blame(std::current_exception(), sample.origin, column);
        sample.value = {};
      }
      const bool weighs = sample.weight != 0 || sample.value.kind() >= Value::Kind::kStr;
      if (weighs && weigh(sample)) end = end_of_step(index, samples.size());
    }
    if (end < samples.size()) put_off(samples.subspan(end));
  }

  /// Throws Cancelled if nobody wants the result any more.
  void check_cancelled() const {
    if (task_.cancellation) task_.cancellation->check();
  }

  /// Notes which sample is being worked on, for the message of a timeout or a crash. Throws
  /// Cancelled.
  void begin(const Origin& origin) const {
    check_cancelled();
    if (progress_ == nullptr) return;
    progress_->source.store(origin.source, std::memory_order_relaxed);
    progress_->file.store(origin.file, std::memory_order_relaxed);
    progress_->record.store(origin.record, std::memory_order_relaxed);
  }

  std::exception_ptr blame(const std::exception_ptr& error, const Origin& origin,
                           const Column& column) const;

  /// For the plan's placed stage: where each of the task's `count` samples belongs, with one slot
  /// for each placed output, sample after sample. Else empty.
  std::vector<OutputSlot> slots(std::size_t count) const;

 private:
  bool must_wait() const noexcept;
  /// Returns whether the stage should pause. Throws OverBudget.
  bool weigh(Sample& sample) const;
  std::size_t end_of_step(std::size_t index, std::size_t count) const noexcept;
  void put_off(std::span<Sample> samples) const;

  const Plan& plan_;
  StageId stage_;
  const Task& task_;
  Progress* progress_;
  TaskMemory* memory_;
  Call::Setting setting_;
};

/// How a stage's functions are called under `key`.
Call::Setting call_setting(const Plan& plan, StageId stage, std::uint64_t key, std::uint64_t epoch,
                           Allocator& allocator);

/// `error`, naming the sample, the stage and the rank where its type allows. Throws it instead if
/// it says nothing about the sample, as running out of memory does not.
std::exception_ptr blame(const std::exception_ptr& error, const Plan& plan, StageId stage, int rank,
                         const Origin& origin, const Column& column);

}  // namespace feedline::engine
