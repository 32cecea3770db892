#include "threads/thread_executor.h"

#include <pthread.h>

#include <algorithm>
#include <span>

#include "feedline/io/internal/storage_wait.h"
#include "threads/unlocked.h"

namespace feedline::threads {

using engine::Cost;

ThreadExecutor::ThreadExecutor(engine::PlanPtr plan, ThreadPool& pool, bool serial,
                               std::function<void()> poll)
    : runner_(std::move(plan)),
      pool_(pool),
      serial_(serial),
      interprets_(runner_.plan().any(&engine::Traits::interpreted)),
      mostly_waits_(runner_.plan().stages().size()),
      poll_(std::move(poll)) {}

ThreadExecutor::~ThreadExecutor() {
  {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return entries_.empty() && completing_ == 0; });
    closing_ = true;
  }
  interpreter_needed_.notify_all();
  for (std::thread& thread : interpreters_) thread.join();
}

engine::Capacity ThreadExecutor::capacity() const {
  return {.parallelism = pool_.size(), .shares_memory = true, .serial_interpreter = serial_};
}

void ThreadExecutor::submit(engine::Task task, Completion done) {
  if (pool_.size() == 0) return done(run_here(std::move(task)));
  Entries fresh;
  const auto entry = fresh.emplace(fresh.end(), std::move(done));
  // Finding a task's samples is work too. It is done here for interpreted stages, which need it in
  // order, and for those that wait, which should not first queue behind the work of others.
  const bool starts_here = interprets_ || task.refs.empty() ||
                           std::ranges::any_of(mostly_waits_, [](int tasks) { return tasks > 0; });
  if (starts_here) entry->running.emplace(runner_, std::exchange(task, {}), &entry->progress);
  {
    const std::lock_guard lock(mutex_);
    entries_.splice(entries_.end(), fresh);
  }
  if (starts_here) return drive(entry, Cost::kLight);
  pool_.post([this, entry, task = std::move(task)]() mutable {
    entry->running.emplace(runner_, std::move(task), &entry->progress);
    drive(entry, Cost::kNative);
  });
}

engine::Result ThreadExecutor::run_here(engine::Task task) {
  if (const auto now = std::chrono::steady_clock::now(); poll_ && now >= next_poll_) {
    next_poll_ = now + std::chrono::milliseconds(50);
    try {
      poll_();
    } catch (...) {
      return {.error = std::current_exception()};
    }
  }
  return runner_.run(std::move(task));
}

bool ThreadExecutor::will_wait(const engine::RunningTask& running, std::size_t stages) const {
  const auto rest = std::span(running.stages()).subspan(running.position());
  return std::ranges::any_of(rest.first(std::min(stages, rest.size())),
                             [&](engine::StageId id) { return mostly_waits_[id] > 0; });
}

void ThreadExecutor::advance(engine::RunningTask& running) {
  constexpr double kMostly = 0.8;
  // A task may happen to read only files that are open.
  constexpr int kTasksRemembered = 8;
  std::atomic<int>& noted = mostly_waits_[running.stages()[running.position()]];
  const io::Stalled before = io::Stalled::so_far();
  const double start = engine::steady_seconds();
  running.advance();
  const io::Stalled after = io::Stalled::so_far();
  const bool waited =
      after.for_storage > before.for_storage &&
      after.for_storage - before.for_storage >
          kMostly * (engine::steady_seconds() - start - after.for_core + before.for_core);
  const int left = noted.load(std::memory_order_relaxed);
  if (waited || left > 0)
    noted.store(waited ? kTasksRemembered : left - 1, std::memory_order_relaxed);
}

void ThreadExecutor::drive(Entries::iterator entry, Cost here) {
  engine::RunningTask& running = *entry->running;
  while (!running.done() && !will_wait(running) &&
         (running.cost() == Cost::kLight || (here == Cost::kNative && running.cost() == here))) {
    advance(running);
  }
  if (running.done()) return complete(entry);
  const bool native = running.cost() != Cost::kInterpreted;
  {
    const std::lock_guard lock(mutex_);
    entry->passed = running.position();
    entry->waits_for_interpreter = !native;
    if (!native) {
      if (interpreters_.size() < (serial_ ? 1 : pool_.size())) {
        interpreters_.emplace_back([this] { interpret(); });
      }
      interpreter_needed_.notify_one();
    }
  }
  if (!native) return;
  const auto going_on = [this, entry](Cost there) {
    return [this, entry, there] {
      advance(*entry->running);
      drive(entry, there);
    };
  };
  if (will_wait(running) && pool_.start_beside(going_on(Cost::kLight))) return;
  // The sooner a wait begins, the more of it passes while older tasks compute.
  const bool is_urgent = will_wait(running, running.stages().size());
  pool_.post(going_on(Cost::kNative), is_urgent);
}

void ThreadExecutor::complete(Entries::iterator entry) {
  Entries finished;
  std::unique_lock lock(mutex_);
  finished.splice(finished.end(), entries_, entry);
  ++completing_;
  // A task that failed early may have been holding others back.
  if (!interpreters_.empty() && !entries_.empty()) interpreter_needed_.notify_one();
  {
    const Unlocked unlocked(lock);
    entry->done(std::move(*entry->running).finish());
    finished.clear();
  }
  if (--completing_ == 0 && entries_.empty()) emptied_.notify_all();
}

ThreadExecutor::Entries::iterator ThreadExecutor::next_for_interpreter() {
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!entry->waits_for_interpreter) continue;
    const auto still_needs_the_stage = [&](const Entry& older) {
      return std::ranges::count(std::span(older.running->stages()).subspan(older.passed),
                                entry->running->stages()[entry->passed]) > 0;
    };
    if (!serial_ || std::none_of(entries_.begin(), entry, still_needs_the_stage)) return entry;
  }
  return entries_.end();
}

void ThreadExecutor::interpret() {
  // An iterator that blocks, as on a queue, must not hold back the samples that it has given.
  constexpr std::chrono::seconds kLongestTurn{1};
  pthread_setname_np(pthread_self(), "feedline-python");
  bool blocked = false;
  std::unique_lock lock(mutex_);
  while (!closing_) {
    const auto entry = next_for_interpreter();
    if (entry == entries_.end()) {
      interpreter_needed_.wait(lock);
      continue;
    }
    entry->waits_for_interpreter = false;
    const Unlocked unlocked(lock);
    {
      std::unique_lock turn(turn_, std::defer_lock);
      blocked = serial_ && !turn.try_lock() &&
                (blocked || !turn.try_lock_until(std::chrono::system_clock::now() + kLongestTurn));
      entry->running->advance();
    }
    drive(entry, Cost::kInterpreted);
  }
}

std::string ThreadExecutor::activity() const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    std::string text = runner_.plan().describe(entry.progress);
    if (!text.empty()) return text;
  }
  return {};
}

}  // namespace feedline::threads
