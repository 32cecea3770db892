#include <algorithm>

#include "engine/current_task.h"
#include "engine/expansion.h"
#include "engine/group.h"
#include "engine/stalls.h"
#include "feedline/io/internal/file.h"
#include "feedline/pipes/internal/gathering.h"
#include "feedline/pipes/internal/runner.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {
namespace {

thread_local const Task* task_of_thread = nullptr;

/// A pass is a random number, so the sum is unique for all practical purposes. Returns how many
/// samples are good, which saves the statistics a walk of their own.
std::uint64_t set_occurrences(const Refs& refs, Samples& samples) {
  std::uint64_t good = 0;
  for (std::size_t i = 0; i < refs.size(); ++i) {
    samples[i].occurrence = refs[i].pass + refs[i].index;
    good += samples[i].good() ? 1 : 0;
  }
  return good;
}

}  // namespace

const Task* current_task() noexcept { return task_of_thread; }

/// Each takes its inputs from the top of the task's stack, and leaves its result there.
struct RunningTask::Operation {
  enum class Kind : std::uint8_t { kRead, kProcess, kCutSteps, kExpand, kGather, kGathered };

  Kind kind;
  Refs refs{};
  /// For kRead: the stage's inputs that anything was asked of.
  std::vector<std::uint32_t> used{};
};

RunningTask::RunningTask(Runner& runner, Task task, Progress* progress) noexcept
    : runner_(runner), task_(std::move(task)), progress_(progress) {
  try {
    memory_.divisible = task_.size() > 1 && !task_.allowance.shared;
    if (task_.refs.empty()) {
      stack_.push_back(std::move(task_.samples));
    } else {
      add_reads(task_.bottom, std::move(task_.refs));
    }
    reads_ = operations_.size();
    add_chain();
    const Plan& plan = runner_.plan();
    const bool collates = reads_ > 0 && !task_.steps.empty() && task_.top > plan.batch();
    if (collates && stages_[0] == gathering_source(plan)) {
      operations_[0].kind = Operation::Kind::kGather;
    }
    result_.spans.reserve(stages_.size());
  } catch (...) {
    result_.error = std::current_exception();
    position_ = stages_.size();
  }
  const double started = std::exchange(ready_at_, steady_seconds());
  result_.seconds = ready_at_ - started;
}

RunningTask::~RunningTask() = default;

void RunningTask::add_reads(StageId id, Refs refs) {
  const Stage& stage = runner_.plan()[id];
  std::vector<Refs> inputs(stage.inputs.size());
  stage.reader->route(TaskContext(runner_.plan(), id, task_, runner_.allocator(), nullptr), refs,
                      inputs);
  Operation operation{.kind = Operation::Kind::kRead, .refs = std::move(refs)};
  for (std::uint32_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) continue;
    operation.used.push_back(i);
    add_reads(stage.inputs[i], std::move(inputs[i]));
  }
  operations_.push_back(std::move(operation));
  stages_.push_back(id);
}

void RunningTask::add_chain() {
  const Plan& plan = runner_.plan();
  std::vector<StageId> chain;
  for (StageId id = task_.top; id != task_.bottom; id = plan[id].inputs.at(0)) chain.push_back(id);
  std::ranges::reverse(chain);
  for (const StageId id : chain) {
    Operation operation{.kind = Operation::Kind::kProcess};
    if (plan[id].traits().is<kind::Expand>()) {
      operation.kind = Operation::Kind::kExpand;
    } else if (id == plan.batch()) {
      operation.kind = Operation::Kind::kCutSteps;
    } else if (id > plan.batch() && !task_.steps.empty() && plan[id].reader != nullptr) {
      operation = {.kind = Operation::Kind::kRead, .used = {0}};
      for (const StepSpec& step : task_.steps) operation.refs.push_back({step.number});
    }
    operations_.push_back(std::move(operation));
    stages_.push_back(id);
  }
}

void RunningTask::advance() noexcept {
  const StageId id = stages_[position_];
  Span span{.stage = id, .thread = thread_number(), .start = steady_seconds()};
  span.waited = span.start - ready_at_;
  const io::Stalled stalled_before = io::Stalled::so_far();
  if (progress_ != nullptr) {
    progress_->source.store(kNoStage, std::memory_order_relaxed);
    progress_->stage.store(id, std::memory_order_relaxed);
  }
  const Task* const outer = std::exchange(task_of_thread, &task_);
  try {
    if (task_.cancellation) task_.cancellation->check();
    const std::int64_t before = memory_.grown;
    if (memory_.divisible) memory_.base = before;
    span.samples = run(operations_[position_], id);
    result_.growth =
        std::max(result_.growth,
                 static_cast<std::size_t>(std::max<std::int64_t>(memory_.grown - before, 0)));
    has_put_off_ |= std::exchange(memory_.paused, false);
    if (position_ + 1 >= reads_ && std::exchange(has_put_off_, false)) hand_back();
    ++position_;
  } catch (...) {
    result_.error = std::current_exception();
    position_ = stages_.size();
  }
  task_of_thread = outer;
  if (progress_ != nullptr) progress_->stage.store(kNoStage, std::memory_order_relaxed);
  ready_at_ = steady_seconds();
  span.busy = ready_at_ - span.start;
  const Span stalled = split_off_stalls(span, stalled_before);
  result_.seconds += span.busy;
  if (stalled.busy > 0) result_.spans.push_back(stalled);
  result_.spans.push_back(span);
}

std::uint64_t RunningTask::run(Operation& operation, StageId id) {
  const Stage& stage = runner_.plan()[id];
  const TaskContext context(runner_.plan(), id, task_, runner_.allocator(), progress_, &memory_);
  switch (operation.kind) {
    case Operation::Kind::kProcess:
      if (stage.per_sample != nullptr) stage.per_sample->process(context, stack_.back());
      break;
    case Operation::Kind::kCutSteps:
      stack_.back() = cut_steps(task_.steps, stack_.back());
      break;
    case Operation::Kind::kExpand:
      stack_.back() = expand(runner_, context, task_, stack_.back(), result_);
      break;
    case Operation::Kind::kGathered:
      return id < runner_.plan().batch() ? operation.refs.size() : task_.steps.size();
    case Operation::Kind::kGather:
      if (auto batches = gather_steps(context, operation.refs, task_.steps)) {
        memory_.grown += static_cast<std::int64_t>(bytes_of(*batches));
        stack_.push_back(std::move(*batches));
        // That was also the work of the other reads, of `batch` and of `collate`.
        for (Operation& done : std::span(operations_).first(reads_ + 2)) {
          done.kind = Operation::Kind::kGathered;
        }
        return operation.refs.size();
      }
      [[fallthrough]];
    case Operation::Kind::kRead: {
      std::vector<Samples> inputs(stage.inputs.size());
      for (auto input = operation.used.rbegin(); input != operation.used.rend(); ++input) {
        inputs[*input] = std::move(stack_.back());
        stack_.pop_back();
      }
      stack_.push_back(stage.reader->read(context, operation.refs, inputs));
      return set_occurrences(operation.refs, stack_.back());
    }
  }
  return static_cast<std::uint64_t>(std::ranges::count_if(stack_.back(), &Sample::good));
}

void RunningTask::hand_back() {
  Samples& samples = stack_.back();
  const auto first = static_cast<std::size_t>(
      std::ranges::find(samples, TaskMemory::put_off(), &Sample::error) - samples.begin());
  if (first == samples.size()) return;

  // What was being read is read again. What was being changed goes on as it stands, since an
  // earlier stage may have changed its input in place.
  const bool rereads = position_ < reads_;
  const StageId stage = stages_[position_];
  Task rest{.bottom = rereads ? stage : runner_.plan()[stage].inputs[0],
            .samples = std::move(samples),
            .steps = std::move(task_.steps)};
  std::size_t finished = first;
  if (rest.size() != rest.samples.size()) {
    finished = 0;
    for (std::size_t end = 0; (end += rest.steps[finished].size) <= first;) ++finished;
  }
  Task front = rest.take_front(finished);
  samples = std::move(front.samples);
  task_.steps = std::move(front.steps);
  if (rereads) {
    const Refs& refs = operations_[position_].refs;
    rest.refs.assign(refs.begin() + std::ssize(samples), refs.end());
    rest.samples = Samples();
  }
  for (Sample& sample : rest.samples) {
    if (sample.error == TaskMemory::put_off()) sample.error = nullptr;
  }
  result_.rest.insert(result_.rest.begin(), std::move(rest));
  for (Operation& later : std::span(operations_).subspan(position_ + 1)) {
    if (!later.refs.empty()) later.refs.resize(finished);
  }
  if (finished == 0) position_ = stages_.size() - 1;
}

Result RunningTask::finish() && noexcept {
  if (!result_.error) result_.samples = std::move(stack_.back());
  return std::move(result_);
}

Runner::Runner(PlanPtr plan, Allocator& allocator)
    : plan_(std::move(plan)),
      allocator_(allocator),
      connections_(plan_->any(&Traits::fetches) ? io::keep_connections() : nullptr) {}

Result Runner::run(Task task, Progress* progress) noexcept {
  RunningTask running(*this, std::move(task), progress);
  while (!running.done()) running.advance();
  return std::move(running).finish();
}

}  // namespace feedline::engine
