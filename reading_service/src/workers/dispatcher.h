#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "feedline/pipes/internal/executor.h"
#include "workers/crew.h"
#include "workers/exchange.h"

namespace feedline::workers {

/// A task, and what to do with its result.
struct Errand {
  engine::Task task;
  engine::Executor::Completion done;
  /// How many workers died while they ran it.
  int deaths = 0;
  double submitted_at = engine::steady_seconds();
};

/// Decides which worker runs which task, and runs a dead worker's tasks again. It is used only on
/// the crew's thread.
class Dispatcher final : public Crew::Listener {
 public:
  /// `crew` must outlive the dispatcher.
  Dispatcher(engine::PlanPtr plan, const Board& board, Crew& crew, int max_restarts);
  ~Dispatcher() override;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  void submit(Errand errand);

  /// Later tasks are of `plan`, and earlier ones are unwanted. Each worker, also one that replaces
  /// another, gets `briefing` before its next task.
  void set_plan(engine::PlanPtr plan, std::string briefing);

  /// Whether no worker will be ready again. For any thread.
  bool has_failed() const { return has_failed_; }

  void on_ready(std::size_t seat) override;
  void on_message(std::size_t seat, std::string message) override;
  void on_lost(std::size_t seat, const Crew::Loss& loss) override;
  void on_failure(const std::exception_ptr& error) override;
  void on_tick() override;

 private:
  /// A message that a worker has yet to answer.
  struct Assignment {
    std::uint64_t number;
    /// Nothing once it was taken back.
    std::optional<Errand> errand;
    /// Whether it continues a generator that waits in this worker.
    bool pinned;
    std::optional<Clock::time_point> cancelled_at{};
  };

  struct Desk {
    /// Set while the worker is ready.
    std::unique_ptr<Exchange> exchange;
    std::deque<Assignment> assignments;
    std::uint64_t sent = 0;
    std::uint64_t last_turn = 0;
    /// Whether it has yet to get `briefing_`.
    bool behind = false;
  };

  void dispatch();
  std::optional<std::size_t> keeper_of(const engine::Task& task) const;
  std::optional<std::size_t> least_busy() const;
  bool take_back_one();
  void assign(std::size_t seat, Errand errand);
  void forget_keeper(const engine::Task& task);
  std::exception_ptr verdict(std::size_t seat, const std::string& cause, int deaths) const;

  engine::PlanPtr plan_;
  Board board_;
  Crew& crew_;
  int max_restarts_;
  Arenas arenas_;
  SharedPool pool_;
  std::vector<Desk> desks_;
  std::deque<Errand> queue_;
  /// The seat at which each generator runs or waits, by ticket.
  std::map<std::uint64_t, std::size_t> keepers_;
  std::uint64_t turns_ = 0;
  /// Whether all workers have been ready, so that none can still fail to start.
  bool open_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_{false};
  /// Empty while the plan is that on the board.
  std::string briefing_;
  /// The warnings that workers have given.
  std::set<std::string> said_;
};

}  // namespace feedline::workers
