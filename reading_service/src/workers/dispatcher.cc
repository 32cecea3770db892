#include "workers/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "workers/log_capture.h"
#include "workers/messages.h"

namespace feedline::workers {
namespace {

using engine::Task;

/// How long a worker may stay in a task that nobody wants before it counts as stuck.
constexpr std::chrono::seconds kPatience{5};

bool is_cancelled(const Task& task) { return task.cancellation && task.cancellation->cancelled(); }

/// Whether the task copies its input into batches before any user's code could change it in place.
/// Otherwise it needs a copy, so that it can be run again.
bool only_reads_input(const Task& task, const engine::Plan& plan) {
  bool safe = true;
  for (engine::StageId id = task.top; id != task.bottom; id = plan[id].inputs.front()) {
    if (plan[id].inputs.empty()) return false;
    if (!plan[id].traits().is<engine::kind::Batch>()) safe = plan[id].traits().collates();
  }
  return safe;
}

/// The worker that a task's only sample names. PyTorch's datasets keep an iterator or a generator
/// in each worker, so `feedline.torch` decides which one makes a batch.
std::optional<std::size_t> addressee_of(const Task& task) {
  if (task.expansion || task.samples.size() != 1) return std::nullopt;
  const Value& sample = task.samples.front().value;
  const Value* id = sample.is(Value::Kind::kDict) ? sample.as_dict().find("__worker__") : nullptr;
  if (id == nullptr || !id->is(Value::Kind::kInt)) return std::nullopt;
  return static_cast<std::size_t>(id->as_int());
}

}  // namespace

Dispatcher::Dispatcher(engine::PlanPtr plan, const ControlBlock& control, Supervisor& supervisor,
                       int max_restarts)
    : plan_(std::move(plan)),
      control_(control),
      supervisor_(supervisor),
      max_restarts_(max_restarts),
      pool_(control, arenas_),
      workers_(control.workers().size()) {}

Dispatcher::~Dispatcher() {
  // A child that the user forked may keep the file itself open.
  for (const Extent arena : arenas_.all()) control_.file()->discard(arena);
  control_.discard_spec();
}

void Dispatcher::submit(Submission submission) {
  if (failure_) return submission.done({.error = failure_});
  queue_.push_back(std::move(submission));
  dispatch();
}

void Dispatcher::set_plan(engine::PlanPtr plan, std::string spec) {
  plan_ = std::move(plan);
  spec_ = std::move(spec);
  queue_.clear();
  owners_.clear();
  for (WorkerQueue& worker : workers_) {
    worker.needs_spec = true;
    // Releases of generators have no cancellation, and must not be run again under the new plan.
    for (InFlight& sent : worker.in_flight) {
      if (sent.submission && !sent.submission->task.cancellation) sent.submission.reset();
    }
  }
}

void Dispatcher::dispatch() {
  if (!open_) return;
  do {
    for (auto next = queue_.begin(); next != queue_.end();) {
      const std::optional<std::size_t> free = least_busy();
      if (!free) break;
      const std::size_t id = owner_of(next->task).value_or(*free);
      if (!workers_[id].link || workers_[id].in_flight.size() == WorkerStatus::kDepth) {
        ++next;
        continue;
      }
      Submission submission = std::move(*next);
      next = queue_.erase(next);
      if (!is_cancelled(submission.task)) send(id, std::move(submission));
    }
  } while (take_back_one());
}

std::optional<std::size_t> Dispatcher::owner_of(const Task& task) const {
  if (const auto named = addressee_of(task)) return *named % workers_.size();
  const auto found = task.expansion ? owners_.find(task.expansion->ticket) : owners_.end();
  return found == owners_.end() ? std::nullopt : std::optional(found->second);
}

/// The worker with the fewest tasks, if any has room for another. Ties go round robin.
std::optional<std::size_t> Dispatcher::least_busy() const {
  const auto load = [&](std::size_t id) {
    return std::pair(workers_[id].in_flight.size(), workers_[id].last_turn);
  };
  std::optional<std::size_t> best;
  for (std::size_t id = 0; id < workers_.size(); ++id) {
    if (!workers_[id].link || workers_[id].in_flight.size() == WorkerStatus::kDepth) continue;
    if (!best || load(id) < load(*best)) best = id;
  }
  return best;
}

/// If a worker is idle, returns to the queue the task that has waited longest behind another.
bool Dispatcher::take_back_one() {
  const std::optional<std::size_t> free = least_busy();
  if (!free || !workers_[*free].in_flight.empty()) return false;

  std::optional<std::size_t> oldest;
  for (std::size_t id = 0; id < workers_.size(); ++id) {
    if (workers_[id].in_flight.size() < WorkerStatus::kDepth) continue;
    const InFlight& waiting = workers_[id].in_flight.back();
    if (!waiting.submission || waiting.resumes_generator) continue;
    if (addressee_of(waiting.submission->task)) continue;
    if (!oldest || workers_[id].last_turn < workers_[*oldest].last_turn) oldest = id;
  }
  if (!oldest) return false;
  InFlight& waiting = workers_[*oldest].in_flight.back();
  // If its worker has started it, then the result before it is about to arrive and to call this
  // again.
  if (!control_.workers()[*oldest].flags(waiting.number).claim()) return false;
  forget_owner(waiting.submission->task);
  queue_.push_front(*std::exchange(waiting.submission, std::nullopt));
  return true;
}

void Dispatcher::send(std::size_t id, Submission submission) {
  using enum SharedMemoryLink::Borrowed;
  WorkerQueue& worker = workers_[id];
  std::string message;
  try {
    message = worker.link->pack([&](WireWriter& out) { write_task(out, submission.task, *plan_); },
                                only_reads_input(submission.task, *plan_) ? kPassOn : kCopy);
  } catch (...) {
    return submission.done({.error = std::current_exception()});
  }
  std::construct_at(&control_.workers()[id].flags(++worker.sent))->suspect = submission.deaths > 0;
  const auto& expansion = submission.task.expansion;
  const bool resumes_generator = expansion && !owners_.emplace(expansion->ticket, id).second;
  worker.in_flight.push_back({worker.sent, std::move(submission), resumes_generator});
  worker.last_turn = ++turns_;
  // An empty message, which no task can be, announces that a spec follows.
  if (std::exchange(worker.needs_spec, false)) {
    supervisor_.send(id, {});
    supervisor_.send(id, spec_);
  }
  supervisor_.send(id, std::move(message));
  supervisor_.request_tick();
}

void Dispatcher::forget_owner(const Task& task) {
  if (task.expansion) owners_.erase(task.expansion->ticket);
}

void Dispatcher::on_ready(std::size_t id) {
  // The file keeps the control block mapped.
  const std::shared_ptr<RepaidLoans> shortcut(control_.file(), &control_.workers()[id].repaid);
  workers_[id].link = std::make_unique<SharedMemoryLink>(control_.file(), pool_, shortcut);
  workers_[id].needs_spec = !spec_.empty();
  open_ =
      open_ || std::ranges::all_of(workers_, [](auto& worker) { return worker.link != nullptr; });
  dispatch();
}

void Dispatcher::on_message(std::size_t id, std::string message) {
  WorkerQueue& worker = workers_[id];
  if (worker.in_flight.empty()) throw WorkerError(fmt::format("worker {} spoke out of turn", id));
  std::optional<Submission> submission = std::move(worker.in_flight.front().submission);
  worker.in_flight.pop_front();
  // Reading the result may have to wait for an interpreter's lock, and the worker should not.
  dispatch();

  engine::Result result;
  try {
    worker.link->unpack(
        message,
        [&](WireReader& in) {
          result = read_result(in);
          log_notices(in, warned_);
        },
        submission ? submission->task.batch_memory.get() : nullptr);
  } catch (...) {
    result = {.error = std::current_exception()};
  }
  if (!submission) return;
  for (engine::Span& span : result.spans) span.process = static_cast<std::uint32_t>(id + 1);
  if (!result.spans.empty())
    result.spans[0].waited = result.spans[0].start - submission->submitted_at;
  if (!result.suspended) forget_owner(submission->task);
  if (!is_cancelled(submission->task)) submission->done(std::move(result));
}

std::exception_ptr Dispatcher::too_many_deaths(std::size_t id, const std::string& cause,
                                               int deaths) const {
  const WorkerStatus& status = control_.workers()[id];
  const std::string place = status.setting_epoch ? "set_epoch" : plan_->describe(status.progress);
  return std::make_exception_ptr(WorkerError(fmt::format(
      "{} in {}. That task has ended {} worker{}, and max_restarts={} allows no further try. Run "
      "the pipe without workers to debug it.",
      cause, place.empty() ? "a task" : place, deaths, deaths == 1 ? "" : "s", max_restarts_)));
}

void Dispatcher::on_death(std::size_t id, const Supervisor::Death& death) {
  WorkerQueue worker = std::exchange(workers_[id], {});
  const WorkerStatus& status = control_.workers()[id];
  if (worker.link) worker.link->close(status.arenas.all());
  std::erase_if(owners_, [&](const auto& owner) { return owner.second == id; });

  for (auto& [number, submission, resumes_generator, cancelled_at] :
       worker.in_flight | std::views::reverse) {
    if (!submission || is_cancelled(submission->task)) continue;
    if (failure_) {
      submission->done({.error = failure_});
    } else if (death.by_itself && number == status.running &&
               ++submission->deaths > max_restarts_) {
      submission->done({.error = too_many_deaths(id, death.cause, submission->deaths)});
    } else {
      queue_.push_front(std::move(*submission));
    }
  }
  supervisor_.request_tick();
}

void Dispatcher::on_failure(const std::exception_ptr& error) {
  failure_ = error;
  has_failed_ = true;
  for (const Submission& submission : std::exchange(queue_, {}))
    submission.done({.error = failure_});
}

void Dispatcher::on_tick() {
  std::erase_if(queue_, [](const Submission& submission) { return is_cancelled(submission.task); });
  dispatch();
  pool_.tidy();
  for (std::size_t id = 0; id < workers_.size(); ++id) {
    for (auto& [number, submission, resumes_generator, cancelled_at] : workers_[id].in_flight) {
      supervisor_.request_tick();
      if (!submission || !is_cancelled(submission->task)) continue;
      control_.workers()[id].flags(number).cancellation.cancel();
      if (!cancelled_at) cancelled_at = Clock::now();
      if (Clock::now() - *cancelled_at > kPatience) supervisor_.replace(id);
    }
  }
}

}  // namespace feedline::workers
