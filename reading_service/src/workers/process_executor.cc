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

std::string briefing_for(const engine::Plan& plan, const Program& program) {
  return encode(Briefing{program.command, plan.options(), plan.outline(),
                         plan.data() + plan.recalls(), program.recipe});
}

/// What the executor shares with the thread that talks to the workers.
struct Office {
  Office(const engine::PlanPtr& plan, const Program& program, std::size_t workers, int max_restarts)
      : board(workers, briefing_for(*plan, program)),
        crew(Crew::make(board, Spawner(program.command), max_restarts)),
        dispatcher(plan, board, *crew, max_restarts) {}

  Board board;
  std::unique_ptr<Crew> crew;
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
        first_hook_(program.before_epoch),
        hook_(program.before_epoch),
        office_(std::make_shared<Office>(plan_, program, workers, max_restarts)) {
    office_->thread = std::thread([office = office_] {
      pthread_setname_np(pthread_self(), "feedline-crew");
      office->crew->run(office->dispatcher);
    });
  }

  ~ProcessExecutor() override {
    // In a forked child the thread is gone, and its share in the office is never released.
    if (!birthplace_.here()) return;
    office_->closed = true;
    office_->crew->stop();
    // An interpreter may collect a loader as garbage on any thread that it runs on.
    if (office_->thread.get_id() == std::this_thread::get_id()) {
      office_->thread.detach();
    } else {
      office_->thread.join();
    }
  }

  ProcessExecutor(const ProcessExecutor&) = delete;
  ProcessExecutor& operator=(const ProcessExecutor&) = delete;

  engine::Capacity capacity() const override {
    return {.parallelism = office_->board.seats().size(), .shares_memory = false};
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
    Office& office = *office_;
    Errand errand{std::move(task), [&office, done = std::move(done)](engine::Result result) {
                    if (!office.closed) done(std::move(result));
                  }};
    office.crew->post([&office, errand = std::move(errand)]() mutable {
      office.dispatcher.submit(std::move(errand));
    });
  }

  bool brief_again(const engine::PlanPtr& plan, const std::function<Program()>& make_program) {
    // The workers' shared cache goes by the numbers of stages, and never forgets.
    const bool caches = std::ranges::any_of(plan->stages(), &engine::Stage::cached);
    if (caches || office_->dispatcher.has_failed()) return false;
    const Program program = make_program();
    if (program.command.name != factory_) return false;
    plan_ = plan;
    {
      const std::lock_guard lock(mutex_);
      hook_ = program.before_epoch;
      epoch_.reset();
    }
    office_->crew->post(
        [&office = *office_, plan, briefing = briefing_for(*plan, program)]() mutable {
          office.dispatcher.set_plan(plan, std::move(briefing));
        });
    return true;
  }

  bool starting() const override { return office_->crew->starting(); }

  std::string activity() const override {
    if (starting()) return "the start of the worker processes";
    const std::span<const Seat> seats = office_->board.seats();
    const Seat* oldest = nullptr;
    for (const Seat& seat : seats) {
      if (seat.initialising)
        return fmt::format("worker_init_fn of worker {}", &seat - seats.data());
      if (seat.setting_epoch) return fmt::format("set_epoch in worker {}", &seat - seats.data());
      if (seat.running == 0) continue;
      if (oldest == nullptr || seat.since.load() < oldest->since.load()) oldest = &seat;
    }
    if (oldest == nullptr) return {};
    const std::string place = plan_->describe(oldest->progress);
    return fmt::format("{} in worker {}", place.empty() ? "a task" : place, oldest - seats.data());
  }

  std::string trouble() const override {
    std::vector<std::string> halted;
    const auto look_at = [&](const std::string& name, pid_t pid) {
      const std::string halt = pid == 0 ? "" : describe_halt(pid);
      if (!halt.empty()) halted.push_back(fmt::format("{} (pid {}) {}", name, pid, halt));
    };
    const std::span<const Seat> seats = office_->board.seats();
    for (std::size_t i = 0; i < seats.size(); ++i)
      look_at(fmt::format("worker {}", i), seats[i].pid);
    look_at("the workers' parent process", office_->crew->helper_pid());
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
  /// A new helper starts from the first program, whichever the workers have now.
  Hook first_hook_;
  std::mutex mutex_;  // guards hook_ and epoch_
  Hook hook_;
  std::optional<std::uint64_t> epoch_;
  std::shared_ptr<Office> office_;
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

bool brief_again(engine::Executor& executor, const engine::PlanPtr& plan,
                 const std::function<Program()>& make_program) {
  auto* const own = dynamic_cast<ProcessExecutor*>(&executor);
  return own != nullptr && own->brief_again(plan, make_program);
}

}  // namespace feedline::workers
