#include "workers/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "workers/messages.h"
#include "workers/notices.h"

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
    if (plan[id].traits().role != engine::Role::kBatch) safe = plan[id].traits().collates;
  }
  return safe;
}

}  // namespace

Dispatcher::Dispatcher(engine::PlanPtr plan, const Board& board, Crew& crew, int max_restarts)
    : plan_(std::move(plan)),
      board_(board),
      crew_(crew),
      max_restarts_(max_restarts),
      pool_(board, arenas_),
      desks_(board.seats().size()) {}

Dispatcher::~Dispatcher() {
  // A child that the user forked may keep the file itself open.
  for (const Extent arena : arenas_.all()) board_.file()->discard(arena);
  board_.discard_briefing();
}

void Dispatcher::submit(Errand errand) {
  if (failure_) return errand.done({.error = failure_});
  queue_.push_back(std::move(errand));
  dispatch();
}

void Dispatcher::set_plan(engine::PlanPtr plan, std::string briefing) {
  plan_ = std::move(plan);
  briefing_ = std::move(briefing);
  queue_.clear();
  keepers_.clear();
  for (Desk& desk : desks_) {
    desk.behind = true;
    // Releases of generators have no cancellation, and must not be run again under the new plan.
    for (Assignment& assignment : desk.assignments) {
      if (assignment.errand && !assignment.errand->task.cancellation) assignment.errand.reset();
    }
  }
}

void Dispatcher::dispatch() {
  if (!open_) return;
  do {
    for (auto next = queue_.begin(); next != queue_.end();) {
      const std::optional<std::size_t> free = least_busy();
      if (!free) break;
      const std::size_t seat = keeper_of(next->task).value_or(*free);
      if (desks_[seat].assignments.size() == Seat::kDepth) {
        ++next;
        continue;
      }
      Errand errand = std::move(*next);
      next = queue_.erase(next);
      if (!is_cancelled(errand.task)) assign(seat, std::move(errand));
    }
  } while (take_back_one());
}

std::optional<std::size_t> Dispatcher::keeper_of(const Task& task) const {
  const auto found = task.expansion ? keepers_.find(task.expansion->ticket) : keepers_.end();
  return found == keepers_.end() ? std::nullopt : std::optional(found->second);
}

/// Of the workers that have room for a task. Equals take turns.
std::optional<std::size_t> Dispatcher::least_busy() const {
  const auto load = [&](std::size_t seat) {
    return std::pair(desks_[seat].assignments.size(), desks_[seat].last_turn);
  };
  std::optional<std::size_t> best;
  for (std::size_t seat = 0; seat < desks_.size(); ++seat) {
    if (!desks_[seat].exchange || desks_[seat].assignments.size() == Seat::kDepth) continue;
    if (!best || load(seat) < load(*best)) best = seat;
  }
  return best;
}

/// If a worker is idle, returns to the queue the task that has waited longest behind another.
bool Dispatcher::take_back_one() {
  const std::optional<std::size_t> free = least_busy();
  if (!free || !desks_[*free].assignments.empty()) return false;

  std::optional<std::size_t> oldest;
  for (std::size_t seat = 0; seat < desks_.size(); ++seat) {
    if (desks_[seat].assignments.size() < Seat::kDepth) continue;
    const Assignment& waiting = desks_[seat].assignments.back();
    if (!waiting.errand || waiting.pinned) continue;
    if (!oldest || desks_[seat].last_turn < desks_[*oldest].last_turn) oldest = seat;
  }
  if (!oldest) return false;
  Assignment& waiting = desks_[*oldest].assignments.back();
  // If its worker was quicker, that worker's last result is on its way and brings another try.
  if (!board_.seats()[*oldest].order(waiting.number).claim()) return false;
  forget_keeper(waiting.errand->task);
  queue_.push_front(*std::exchange(waiting.errand, std::nullopt));
  return true;
}

void Dispatcher::assign(std::size_t seat, Errand errand) {
  using enum Exchange::Borrowed;
  Desk& desk = desks_[seat];
  std::string message;
  try {
    message = desk.exchange->pack([&](WireWriter& out) { write_task(out, errand.task, *plan_); },
                                  only_reads_input(errand.task, *plan_) ? kPassOn : kCopy);
  } catch (...) {
    return errand.done({.error = std::current_exception()});
  }
  std::construct_at(&board_.seats()[seat].order(++desk.sent))->suspect = errand.deaths > 0;
  const auto& expansion = errand.task.expansion;
  const bool pinned = expansion && !keepers_.emplace(expansion->ticket, seat).second;
  desk.assignments.push_back({desk.sent, std::move(errand), pinned});
  desk.last_turn = ++turns_;
  // No task is an empty message, so one announces a briefing.
  if (std::exchange(desk.behind, false)) {
    crew_.send(seat, {});
    crew_.send(seat, briefing_);
  }
  crew_.send(seat, std::move(message));
  crew_.request_tick();
}

void Dispatcher::forget_keeper(const Task& task) {
  if (task.expansion) keepers_.erase(task.expansion->ticket);
}

void Dispatcher::on_ready(std::size_t seat) {
  desks_[seat].exchange = std::make_unique<Exchange>(board_.file(), pool_);
  desks_[seat].behind = !briefing_.empty();
  open_ = open_ || std::ranges::all_of(desks_, [](auto& desk) { return desk.exchange != nullptr; });
  dispatch();
}

void Dispatcher::on_message(std::size_t seat, std::string message) {
  Desk& desk = desks_[seat];
  if (desk.assignments.empty()) throw WorkerError(fmt::format("worker {} spoke out of turn", seat));
  std::optional<Errand> errand = std::move(desk.assignments.front().errand);
  desk.assignments.pop_front();
  // Reading the result may have to wait for an interpreter's lock, and the worker should not.
  dispatch();

  engine::Result result;
  try {
    desk.exchange->unpack(
        message,
        [&](WireReader& in) {
          result = read_result(in);
          repeat_notices(in, said_);
        },
        errand ? errand->task.batch_memory.get() : nullptr);
  } catch (...) {
    result = {.error = std::current_exception()};
  }
  if (!errand) return;
  for (engine::Span& span : result.spans) span.process = static_cast<std::uint32_t>(seat + 1);
  if (!result.spans.empty()) result.spans[0].waited = result.spans[0].start - errand->submitted_at;
  if (!result.suspended) forget_keeper(errand->task);
  if (!is_cancelled(errand->task)) errand->done(std::move(result));
}

std::exception_ptr Dispatcher::verdict(std::size_t seat, const std::string& cause,
                                       int deaths) const {
  const Seat& remains = board_.seats()[seat];
  const std::string place = remains.setting_epoch ? "set_epoch" : plan_->describe(remains.progress);
  return std::make_exception_ptr(WorkerError(fmt::format(
      "{} in {}. That task has ended {} worker{}, and max_restarts={} allows no further try. Run "
      "the pipe without workers to debug it.",
      cause, place.empty() ? "a task" : place, deaths, deaths == 1 ? "" : "s", max_restarts_)));
}

void Dispatcher::on_lost(std::size_t seat, const Crew::Loss& loss) {
  Desk desk = std::exchange(desks_[seat], {});
  const Seat& remains = board_.seats()[seat];
  if (desk.exchange) desk.exchange->close(remains.arenas.all());
  std::erase_if(keepers_, [&](const auto& keeper) { return keeper.second == seat; });

  for (auto& [number, errand, pinned, cancelled_at] : desk.assignments | std::views::reverse) {
    if (!errand || is_cancelled(errand->task)) continue;
    if (failure_) {
      errand->done({.error = failure_});
    } else if (loss.by_itself && number == remains.running && ++errand->deaths > max_restarts_) {
      errand->done({.error = verdict(seat, loss.cause, errand->deaths)});
    } else {
      queue_.push_front(std::move(*errand));
    }
  }
  crew_.request_tick();
}

void Dispatcher::on_failure(const std::exception_ptr& error) {
  failure_ = error;
  has_failed_ = true;
  for (const Errand& errand : std::exchange(queue_, {})) errand.done({.error = failure_});
}

void Dispatcher::on_tick() {
  std::erase_if(queue_, [](const Errand& errand) { return is_cancelled(errand.task); });
  dispatch();
  pool_.tidy();
  for (std::size_t seat = 0; seat < desks_.size(); ++seat) {
    for (auto& [number, errand, pinned, cancelled_at] : desks_[seat].assignments) {
      crew_.request_tick();
      if (!errand || !is_cancelled(errand->task)) continue;
      board_.seats()[seat].order(number).cancellation.cancel();
      if (!cancelled_at) cancelled_at = Clock::now();
      if (Clock::now() - *cancelled_at > kPatience) crew_.replace(seat);
    }
  }
}

}  // namespace feedline::workers
