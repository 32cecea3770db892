#include "workers/process_executor.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "workers/dispatcher.h"
#include "workers/messages.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

std::string spec_for(const engine::Plan& plan, const Program& program) {
  return encode(WorkerSpec{program.command, plan.options(), plan.outline(),
                           plan.data() + plan.versions(), program.recipe,
                           program.libraries.value_or("")});
}

/// What the executor shares with the thread that talks to the workers.
struct ExecutorState {
  ExecutorState(const engine::PlanPtr& plan, const Program& program, std::size_t workers,
                int max_restarts)
      : control(workers, program.forked ? "" : spec_for(*plan, program)),
        supervisor(Supervisor::make(control, starter_for(plan, program), max_restarts)),
        dispatcher(plan, control, *supervisor, max_restarts) {}

  ~ExecutorState() {
    if (forked.end) forked.end({});
    // Forks of this process may keep the file itself open.
    store.discard({0, std::uint64_t{1} << 46U});
  }

  ExecutorState(const ExecutorState&) = delete;
  ExecutorState& operator=(const ExecutorState&) = delete;

  std::function<ServerProcess()> starter_for(const engine::PlanPtr& plan, const Program& program) {
    if (!program.forked) {
      const auto start = program.libraries ? request_server : spawn_server;
      return [this, start, spawner = Spawner(program.command)] {
        return start(spawner, control, store.descriptor());
      };
    }
    // Only now is the trainer's thread known to be outside its own code, and to hold no lock.
    forked = fork_server_here(*program.forked, plan, control, store.descriptor());
    return [this] {
      if (forked.end) return std::exchange(forked, {});
      throw WorkerError(
          "the forked workers' parent process has died, and with it their copy of the trainer. "
          "Call set_pipe(pipe) to fork again, or resume a new loader from state_dict().");
    };
  }

  ControlBlock control;
  /// Only the workers look into it, but it outlasts them.
  SharedFile store;
  /// A fork of the trainer, until the supervisor takes it over.
  ServerProcess forked;
  std::unique_ptr<Supervisor> supervisor;
  Dispatcher dispatcher;
  std::atomic<bool> closed{false};
  std::thread thread;
};

class ProcessExecutor final : public engine::Executor {
 public:
  ProcessExecutor(engine::PlanPtr plan, const Program& program, std::size_t workers,
                  int max_restarts)
      : plan_(std::move(plan)),
        factory_(program.command.name),
        is_forked_(program.forked.has_value()),
        first_hook_(program.before_epoch),
        hook_(program.before_epoch),
        state_(std::make_shared<ExecutorState>(plan_, program, workers, max_restarts)) {
    state_->thread = std::thread([state = state_] {
      pthread_setname_np(pthread_self(), "feedline-superv");
      state->supervisor->run(state->dispatcher);
    });
  }

  ~ProcessExecutor() override {
    // In a forked child the thread is gone, and never releases its reference to the state.
    if (!birthplace_.here()) return;
    state_->closed = true;
    state_->supervisor->stop();
    // An interpreter may collect a loader as garbage on any thread that it runs on.
    if (state_->thread.get_id() == std::this_thread::get_id()) {
      state_->thread.detach();
    } else {
      state_->thread.join();
    }
  }

  ProcessExecutor(const ProcessExecutor&) = delete;
  ProcessExecutor& operator=(const ProcessExecutor&) = delete;

  engine::Capacity capacity() const override {
    return {.parallelism = state_->control.workers().size(), .shares_memory = false};
  }

  void submit(engine::Task task, Completion done) override {
    if (!birthplace_.here()) {
      return done({.error = std::make_exception_ptr(WorkerError(
                       "this loader's workers belong to the process that this one was forked "
                       "from. Make a new loader here."))});
    }
    try {
      announce_epoch(task);
    } catch (...) {
      return done({.error = std::current_exception()});
    }
    ExecutorState& state = *state_;
    Submission submission{std::move(task), [&state, done = std::move(done)](engine::Result result) {
                            if (!state.closed) done(std::move(result));
                          }};
    state.supervisor->post([&state, submission = std::move(submission)]() mutable {
      state.dispatcher.submit(std::move(submission));
    });
  }

  bool switch_plan(const engine::PlanPtr& plan, const std::function<Program()>& make_program) {
    // The workers' shared cache is keyed by stage number, and cannot be emptied.
    const bool caches = std::ranges::any_of(plan->stages(), &engine::Stage::cached);
    if (caches || is_forked_ || state_->dispatcher.has_failed()) return false;
    const Program program = make_program();
    if (program.command.name != factory_) return false;
    plan_ = plan;
    {
      const std::lock_guard lock(mutex_);
      hook_ = program.before_epoch;
      epoch_.reset();
    }
    state_->supervisor->post([&state = *state_, plan, spec = spec_for(*plan, program)]() mutable {
      state.dispatcher.set_plan(plan, std::move(spec));
    });
    return true;
  }

  bool starting() const override { return state_->supervisor->starting(); }

  std::string activity() const override {
    if (starting()) return "the start of the worker processes";
    const std::span<const WorkerStatus> workers = state_->control.workers();
    const WorkerStatus* oldest = nullptr;
    for (const WorkerStatus& worker : workers) {
      if (worker.initialising)
        return fmt::format("worker_init_fn of worker {}", &worker - workers.data());
      if (worker.setting_epoch)
        return fmt::format("set_epoch in worker {}", &worker - workers.data());
      if (worker.running == 0) continue;
      if (oldest == nullptr || worker.since.load() < oldest->since.load()) oldest = &worker;
    }
    if (oldest == nullptr) return {};
    const std::string place = plan_->describe(oldest->progress);
    constexpr const char* kAfterFork =
        " (a forked worker hangs if it needs one of the trainer's threads, or a lock that one "
        "held)";
    return fmt::format("{} in worker {}{}", place.empty() ? "a task" : place,
                       oldest - workers.data(), is_forked_ ? kAfterFork : "");
  }

  std::string trouble() const override {
    std::vector<std::string> halted;
    const auto look_at = [&](const std::string& name, pid_t pid) {
      const std::string halt = pid == 0 ? "" : describe_halt(pid);
      if (!halt.empty()) halted.push_back(fmt::format("{} (pid {}) {}", name, pid, halt));
    };
    const std::span<const WorkerStatus> workers = state_->control.workers();
    for (std::size_t i = 0; i < workers.size(); ++i)
      look_at(fmt::format("worker {}", i), workers[i].pid);
    look_at("the workers' parent process", state_->control.server_pid());
    return fmt::format("{}", fmt::join(halted, ", and "));
  }

 private:
  using Hook = std::function<void(std::uint64_t)>;

  void announce_epoch(const engine::Task& task) {
    if (task.expansion && task.expansion->limit == 0) return;
    std::unique_lock lock(mutex_);
    if (std::exchange(epoch_, task.epoch) == task.epoch) return;
    const Hook hook = hook_;
    lock.unlock();
    if (hook) hook(task.epoch);
  }

  Birthplace birthplace_;
  engine::PlanPtr plan_;
  std::string factory_;
  bool is_forked_;
  /// Kept alive because a restarted fork server builds the first pipe, even after `switch_plan`.
  Hook first_hook_;
  std::mutex mutex_;  // guards hook_ and epoch_
  Hook hook_;
  std::optional<std::uint64_t> epoch_;
  std::shared_ptr<ExecutorState> state_;
};

}  // namespace

std::unique_ptr<engine::Executor> make_process_executor(
    const engine::PlanPtr& plan, const std::function<Program()>& make_program,
    std::size_t num_workers, int max_restarts) {
  if (is_starting()) {
    throw WorkerError(
        "a worker process ran a loader with workers of its own while it was starting, which would "
        "never end. In Python, keep the training loop out of the top level of modules that the "
        "pipe imports. In C++, construct every PipeFactory at the top of main.");
  }
  return std::make_unique<ProcessExecutor>(plan, make_program(), num_workers, max_restarts);
}

bool switch_plan(engine::Executor& executor, const engine::PlanPtr& plan,
                 const std::function<Program()>& make_program) {
  auto* const own = dynamic_cast<ProcessExecutor*>(&executor);
  return own != nullptr && own->switch_plan(plan, make_program);
}

}  // namespace feedline::workers
