#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "feedline/pipes/internal/executor.h"
#include "workers/shared_memory_link.h"
#include "workers/supervisor.h"

namespace feedline::workers {

/// A task, and what to do with its result.
struct Submission {
  engine::Task task;
  engine::Executor::Completion done;
  /// How many workers died while they ran it.
  int deaths = 0;
  double submitted_at = engine::steady_seconds();
};

/// Decides which worker runs which task, and runs a dead worker's tasks again. It is used only on
/// the supervisor's thread.
class Dispatcher final : public Supervisor::Listener {
 public:
  /// `supervisor` must outlive the dispatcher.
  Dispatcher(engine::PlanPtr plan, const ControlBlock& control, Supervisor& supervisor,
             int max_restarts);
  ~Dispatcher() override;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  void submit(Submission submission);

  /// Drops the queued tasks. Later ones belong to `plan`. Each worker, including a replacement,
  /// gets `spec` before its next task.
  void set_plan(engine::PlanPtr plan, std::string spec);

  /// Whether no worker will be ready again. For any thread.
  bool has_failed() const { return has_failed_; }

  void on_ready(std::size_t id) override;
  void on_message(std::size_t id, std::string message) override;
  void on_death(std::size_t id, const Supervisor::Death& death) override;
  void on_failure(const std::exception_ptr& error) override;
  void on_tick() override;

 private:
  /// A task that was sent to a worker, which has not answered yet.
  struct InFlight {
    std::uint64_t number;
    /// Nothing once it was taken back.
    std::optional<Submission> submission;
    /// Whether it continues a generator that waits in this worker.
    bool resumes_generator;
    std::optional<Clock::time_point> cancelled_at{};
  };

  struct WorkerQueue {
    /// Set while the worker is ready.
    std::unique_ptr<SharedMemoryLink> link;
    std::deque<InFlight> in_flight;
    std::uint64_t sent = 0;
    std::uint64_t last_turn = 0;
    /// Whether it has yet to get `spec_`.
    bool needs_spec = false;
  };

  void dispatch();
  std::optional<std::size_t> owner_of(const engine::Task& task) const;
  std::optional<std::size_t> least_busy() const;
  bool take_back_one();
  void send(std::size_t id, Submission submission);
  void forget_owner(const engine::Task& task);
  std::exception_ptr too_many_deaths(std::size_t id, const std::string& cause, int deaths) const;

  engine::PlanPtr plan_;
  ControlBlock control_;
  Supervisor& supervisor_;
  int max_restarts_;
  Arenas arenas_;
  SharedPool pool_;
  std::vector<WorkerQueue> workers_;
  std::deque<Submission> queue_;
  /// The worker in which each generator runs or waits, by ticket.
  std::map<std::uint64_t, std::size_t> owners_;
  std::uint64_t turns_ = 0;
  /// Whether all workers have been ready, so that none can still fail to start.
  bool open_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_{false};
  /// The spec of the current plan. Empty if that is the one in the control block.
  std::string spec_;
  /// The warnings that workers have given.
  std::set<std::string> warned_;
};

}  // namespace feedline::workers
