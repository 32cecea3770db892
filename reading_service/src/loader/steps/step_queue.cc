#include "loader/steps/step_queue.h"

#include <algorithm>

#include "feedline/pipes/internal/gathering.h"
#include "feedline/reading_service/internal/batch_preparer.h"
#include "threads/unlocked.h"

namespace feedline::loading {

using engine::Result;
using engine::Task;

namespace {

std::uint64_t samples_in(const std::vector<StepFacts>& steps) {
  std::uint64_t samples = 0;
  for (const StepFacts& facts : steps) samples += facts.size;
  return samples;
}

void keep_spans(const Result& result, Steps& steps) {
  engine::Spans& spans = steps.measurements.spans;
  spans.insert(spans.end(), result.spans.begin(), result.spans.end());
}

}  // namespace

StepQueue::StepQueue(Runtime& runtime, engine::Executor& executor, std::uint64_t prefetch)
    : plan_(runtime.plan()),
      executor_(executor),
      prefetcher_(runtime.prefetcher),
      capacity_(executor.capacity()),
      pool_(runtime.pool()),
      preparer_(capacity_.shares_memory && pool_.size() > 1 ? runtime.options.preparer : nullptr),
      prefetch_(capacity_.parallelism == 0 ? 1 : std::max<std::uint64_t>(prefetch, 1)),
      budget_(runtime.budget),
      pace_(capacity_, *budget_) {}

std::uint64_t StepQueue::wanted_samples() const {
  const std::lock_guard lock(mutex_);
  return pace_.chunk();
}

bool StepQueue::has_room_locked() const {
  if (slots_.empty()) return true;
  return (needs_more_steps() || (brief_ && tasks_ < 4 * capacity_.parallelism)) && waiting_ == 0 &&
         fits_in_memory();
}

bool StepQueue::fits_in_memory() const {
  return budget_->has_room(pace_.bytes_for(std::max(pace_.chunk(), plan_->batch_size())));
}

bool StepQueue::needs_more_steps() const {
  return batches_ < prefetch_ || tasks_ < pace_.in_flight(2 * capacity_.parallelism);
}

bool StepQueue::has_room() const {
  const std::lock_guard lock(mutex_);
  return capacity_.parallelism == 0 ? slots_.empty() : has_room_locked();
}

std::size_t StepQueue::awaited() const {
  const std::lock_guard lock(mutex_);
  return slots_.empty() ? 0 : slots_.front()->steps.facts.size();
}

void StepQueue::wait_for_room() {
  std::unique_lock lock(mutex_);
  room_.wait(lock, [&] { return has_room_locked() || cancellation_->cancelled(); });
  cancellation_->check();
}

void StepQueue::cancel() {
  // Nothing is kept: a Python exception in a result may hold whatever holds this loader.
  std::deque<SlotPtr> abandoned;
  std::deque<SlotPtr> unjoined;
  const std::lock_guard lock(mutex_);
  cancellation_->cancel();
  abandoned.swap(slots_);
  unjoined.swap(unjoined_);
  room_.notify_all();
  finished_.notify_all();
}

void StepQueue::add(Steps steps) {
  const std::lock_guard lock(mutex_);
  if (cancellation_->cancelled()) return;
  slots_.push_back(std::make_shared<Slot>(Slot{.steps = std::move(steps), .finished = true}));
  finished_.notify_all();
}

std::uint64_t StepQueue::piece_size(const Task& task, std::uint64_t samples) const {
  const bool body_has_work = !task.refs.empty() || task.bottom != plan_->body();
  if (!capacity_.shares_memory || capacity_.parallelism < 2 || task.steps.size() != 1 ||
      !body_has_work || engine::gathering_source(*plan_) != engine::kNoStage) {
    return samples;
  }
  const std::lock_guard lock(mutex_);
  const std::uint64_t pieces = 4 * capacity_.parallelism;
  return std::max(pace_.affordable(), (samples + pieces - 1) / pieces);
}

std::vector<Task> StepQueue::split(const Task& task, engine::Samples input, std::uint64_t samples,
                                   std::uint64_t size) const {
  std::vector<OutputSlot> batch;
  if (const auto& placement = plan_->placement()) {
    Allocator& allocator =
        prefetcher_ ? static_cast<Allocator&>(*prefetcher_) : BufferPool::global();
    batch = placement->allocate(samples, allocator);
  }
  engine::Allowance allowance = engine::Allowance::of(budget_, false);
  allowance.shared = std::make_shared<std::atomic<std::int64_t>>(0);
  std::vector<Task> pieces;
  for (std::uint64_t done = 0; done < samples; done += size) {
    const auto first = static_cast<std::ptrdiff_t>(done);
    const auto end = static_cast<std::ptrdiff_t>(std::min(done + size, samples));
    Task& piece = pieces.emplace_back(task.blank());
    piece.top = plan_->body();
    piece.cancellation = cancellation_;
    piece.allowance = allowance;
    for (const auto& [tensor, column] : batch) {
      piece.destination.push_back({tensor.rows(first, end - first), column});
    }
    if (input.empty()) {
      piece.refs.assign(task.refs.begin() + first, task.refs.begin() + end);
    } else {
      std::move(input.begin() + first, input.begin() + end, std::back_inserter(piece.samples));
    }
  }
  return pieces;
}

void StepQueue::add(std::vector<StepFacts> facts, Task task, engine::Spans spans) {
  const auto slot = std::make_shared<Slot>();
  slot->steps.facts = std::move(facts);
  slot->steps.measurements.spans = std::move(spans);
  slot->samples = task.refs.size() + task.samples.size();
  std::vector<Task> pieces;
  if (const std::uint64_t size = piece_size(task, slot->samples); size < slot->samples) {
    pieces = split(task, std::exchange(task.samples, {}), slot->samples, size);
    task.refs.clear();
    task.bottom = plan_->body();
    slot->pieces.resize(slot->pieces_left = pieces.size());
  } else if (capacity_.shares_memory) {
    engine::cut_steps_of_rows(*plan_, task, slot->steps.measurements.spans);
  }
  slot->tasks = std::max<std::size_t>(pieces.size(), 1);
  slot->join = std::move(task);
  bool in_line = false;
  {
    const std::lock_guard lock(mutex_);
    cancellation_->check();
    count_in(*slot, slots_.empty() || !pieces.empty());
    slots_.push_back(slot);
    // One slot more, as the taker keeps the last one that it took.
    if (prefetcher_) prefetcher_->expect((batches_ + 1) * slot->steps.facts.size());
    in_line = !pieces.empty() || !unjoined_.empty() || joining_;
    if (in_line) unjoined_.push_back(slot);
  }
  if (!in_line) return join(slot);
  if (pieces.empty()) return piece_done(slot, 0, {});
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    executor_.submit(std::move(pieces[i]), [self = shared_from_this(), slot, i](Result result) {
      self->piece_done(slot, i, std::move(result));
    });
  }
}

/// Counts a slot whose task is about to be submitted. Only one that `is_first` must finish.
void StepQueue::count_in(Slot& slot, bool is_first) {
  slot.join.cancellation = cancellation_;
  slot.join.batch_memory = prefetcher_;
  slot.join.allowance = engine::Allowance::of(budget_, !is_first);
  std::size_t bytes = 0;
  for (const StepFacts& facts : slot.steps.facts) bytes += facts.bytes;
  slot.hold = engine::Hold::ahead(budget_, std::max(bytes, pace_.bytes_for(slot.samples)));
  ++batches_;
  tasks_ += slot.tasks;
}

/// Steps are joined in order and by one thread at a time, so that a function after the batch stage
/// sees them in order.
void StepQueue::piece_done(const SlotPtr& slot, std::size_t index, Result result) {
  std::unique_lock lock(mutex_);
  if (index < slot->pieces.size()) {
    slot->pieces[index] = std::move(result);
    --slot->pieces_left;
  }
  if (std::exchange(joining_, true)) return;
  while (!unjoined_.empty() && unjoined_.front()->pieces_left == 0 && !cancellation_->cancelled()) {
    const SlotPtr front = std::move(unjoined_.front());
    unjoined_.pop_front();
    const threads::Unlocked unlocked(lock);
    join(front);
  }
  joining_ = false;
}

void StepQueue::join(const SlotPtr& slot) {
  // The slot keeps the task's settings, for steps that come back unfinished.
  Task task = std::move(slot->join);
  slot->join = task.blank();
  for (Result& piece : std::exchange(slot->pieces, {})) {
    if (piece.error) return finish(slot, {.error = piece.error});
    slot->time.add(piece);
    keep_spans(piece, slot->steps);
    std::ranges::move(piece.samples, std::back_inserter(task.samples));
  }
  if (task.top == task.bottom && task.refs.empty()) {
    return finish(slot, {.samples = std::move(task.samples)});
  }
  executor_.submit(std::move(task), [self = shared_from_this(), slot](Result result) {
    self->finish(slot, std::move(result));
  });
}

void StepQueue::finish(const SlotPtr& slot, Result result) {
  constexpr std::size_t kLeastPrepared = std::size_t{16} << 10U;
  if (preparer_ == nullptr || result.samples.empty() ||
      result.samples[0].bytes() < kLeastPrepared ||
      !preparer_->gains_from(result.samples[0].value)) {
    return deliver(slot, std::move(result));
  }
  // Light stages end on the thread that adds the steps, which has enough to do.
  pool_.post([self = shared_from_this(), slot, result = std::move(result)]() mutable {
    self->prepare_batches(result);
    self->deliver(slot, std::move(result));
  });
}

void StepQueue::prepare_batches(Result& result) const {
  engine::Span span{.kind = engine::Span::Kind::kPosted,
                    .stage = plan_->root(),
                    .thread = engine::thread_number(),
                    .start = engine::steady_seconds()};
  try {
    for (engine::Sample& batch : result.samples) {
      if (cancellation_->cancelled() || !batch.good()) break;
      batch.value = preparer_->prepare(batch.value);
      batch.weigh();
    }
  } catch (...) {
    // The consumer meets the same fault in the batch as it is.
  }
  span.busy = engine::steady_seconds() - span.start;
  result.seconds += span.busy;
  result.spans.push_back(span);
}

void StepQueue::deliver(const SlotPtr& slot, Result result) {
  try {
    if (prefetcher_ && !cancellation_->cancelled()) {
      for (engine::Sample& batch : result.samples) batch.value = prefetcher_->pin(batch.value);
    }
  } catch (...) {
    result = {.error = std::current_exception()};
  }
  keep_spans(result, slot->steps);
  const std::size_t bytes = engine::bytes_of(result.samples);
  const std::lock_guard lock(mutex_);
  if (!result.error && !result.rest.empty()) put_back(slot, result);
  slot->hold.set(bytes);
  slot->time.add(result);
  pace_.record(slot->samples, slot->time, bytes, result.growth);
  brief_ = capacity_.shares_memory && slot->samples >= pace_.chunk() / 2 &&
           pace_.is_brief(slot->samples);
  slot->steps.result = std::move(result);
  slot->finished = true;
  if (!slots_.empty() && slots_.front() == slot) finished_.notify_all();
}

/// Gives the steps that the slot's task has handed back slots of their own, after it.
void StepQueue::put_back(const SlotPtr& slot, Result& result) {
  auto place = std::ranges::find(slots_, slot);
  if (place == slots_.end()) return;
  std::vector<StepFacts>& facts = slot->steps.facts;
  for (auto rest = result.rest.rbegin(); rest != result.rest.rend(); ++rest) {
    const auto later = std::make_shared<Slot>(Slot{.waits = true, .join = slot->join});
    const auto first =
        facts.end() - static_cast<std::ptrdiff_t>(std::min(rest->size(), facts.size()));
    std::move(first, facts.end(), std::back_inserter(later->steps.facts));
    facts.erase(first, facts.end());
    later->hold = engine::Hold::ahead(budget_, engine::bytes_of(rest->samples));
    later->join.bottom = rest->bottom;
    later->join.refs = std::move(rest->refs);
    later->join.samples = std::move(rest->samples);
    later->join.steps = std::move(rest->steps);
    place = slots_.insert(place + 1, later) - 1;
    ++waiting_;
  }
  slot->samples = samples_in(facts);
}

/// Takes as many steps as make a task from the first slot that waits, if it is time for those.
StepQueue::SlotPtr StepQueue::next_to_resubmit() {
  if (waiting_ == 0) return nullptr;
  const auto place = std::ranges::find(slots_, true, &Slot::waits);
  if (place == slots_.end()) return nullptr;
  const auto ahead = static_cast<std::size_t>(place - slots_.begin());
  if (ahead > 0 && (ahead >= 2 * capacity_.parallelism || !fits_in_memory())) return nullptr;

  Slot& rest = **place;
  std::vector<StepFacts>& facts = rest.steps.facts;
  // A single step is never handed back if it comes first, so the loop always gets on.
  const std::size_t count =
      ahead == 0 ? 1
                 : std::clamp<std::size_t>(pace_.chunk() / plan_->batch_size(), 1, facts.size());
  const auto slot = std::make_shared<Slot>(Slot{.tasks = 1, .join = rest.join.take_front(count)});
  const auto end = facts.begin() + static_cast<std::ptrdiff_t>(count);
  std::move(facts.begin(), end, std::back_inserter(slot->steps.facts));
  facts.erase(facts.begin(), end);
  slot->samples = samples_in(slot->steps.facts);
  count_in(*slot, ahead == 0);
  if (facts.empty()) {
    *place = slot;
    --waiting_;
  } else {
    rest.hold.set(engine::bytes_of(rest.join.samples));
    slots_.insert(place, slot);
  }
  return slot;
}

std::vector<std::shared_ptr<Steps>> StepQueue::peek(std::size_t count) const {
  std::vector<std::shared_ptr<Steps>> ready;
  const std::lock_guard lock(mutex_);
  for (const SlotPtr& slot : slots_) {
    if (!slot->finished || ready.size() == count) break;
    ready.emplace_back(slot, &slot->steps);
  }
  return ready;
}

std::optional<Steps> StepQueue::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  while (const SlotPtr slot = next_to_resubmit()) {
    const threads::Unlocked unlocked(lock);
    join(slot);
  }
  const auto is_ready = [&] { return !slots_.empty() && slots_.front()->finished; };
  const double fill = static_cast<double>(std::ranges::count(slots_, true, &Slot::finished)) /
                      static_cast<double>(std::max<std::size_t>(slots_.size(), 1));
  finished_.wait_for(lock, patience, [&] { return is_ready() || cancellation_->cancelled(); });
  if (!is_ready()) return std::nullopt;
  const SlotPtr slot = std::move(slots_.front());
  slots_.pop_front();
  batches_ -= slot->tasks > 0 ? 1 : 0;
  tasks_ -= slot->tasks;
  // The loop has let go of the steps before these, or soon will.
  taken_hold_ = std::move(slot->hold);
  const bool wakes = needs_more_steps();
  lock.unlock();  // so that the adder does not wake up only to wait for it
  if (wakes) room_.notify_all();
  // All its steps were handed back.
  if (slot->steps.facts.empty() && !slot->steps.result.error) return std::nullopt;
  slot->steps.measurements.fill = fill;
  return std::move(slot->steps);
}

}  // namespace feedline::loading
