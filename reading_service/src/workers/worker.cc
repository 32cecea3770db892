#include "workers/worker.h"

#include <fmt/core.h>
#include <malloc.h>

#include <cstdlib>
#include <thread>

#include "feedline/io/internal/helpers.h"
#include "feedline/pipes/internal/draws.h"
#include "feedline/pipes/internal/runner.h"
#include "workers/log_capture.h"
#include "workers/messages.h"
#include "workers/shared_memory_link.h"
#include "workers/shared_store.h"
#include "workers/sockets.h"

namespace feedline::workers {
namespace {

/// By default, malloc hands a batch's samples back to the system when they are freed, and every
/// page of the next batch's is faulted in again.
void keep_freed_memory() {
  constexpr int kLargestFromHeap = 32 << 20;
  constexpr int kKept = 512 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, kKept);
}

void initialise(const WorkerContext& context, std::size_t id) {
  const std::span<WorkerStatus> workers = context.control.workers();
  try {
    workers[id].initialising = true;
    if (context.hooks.init) context.hooks.init(id, workers.size());
    workers[id].initialising = false;
  } catch (ForeignError& error) {
    error.set_context(fmt::format("worker_init_fn of worker {}", id));
    throw;
  }
}

class Worker {
 public:
  Worker(const WorkerContext& context, std::size_t id)
      : context_(context),
        id_(id),
        status_(context.control.workers()[id]),
        pool_(context.control, status_.arenas),
        link_(context.control.file(), pool_),
        runner_(std::in_place, context.plan, pool_) {
    store_.share_listings();
    pool_.set_recall([this, own_thread = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == own_thread) link_.collect(status_.repaid);
    });
  }

  /// Goes on with another plan. If it cannot, its tasks end in the error that says why.
  void switch_plan(std::string_view spec) {
    epoch_.reset();
    try {
      runner_.emplace(build_plan(context_.hooks, decode_spec(spec)), pool_);
      // The loader's process has logged the same messages for this pipe.
      notices_.take();
      initialise(context_, id_);
      failure_ = nullptr;
    } catch (...) {
      status_.initialising = false;
      failure_ = std::current_exception();
    }
  }

  /// The reply to the next task. It is empty of samples if the loader has taken the task back.
  std::string answer(std::string_view message) {
    TaskFlags& flags = status_.flags(++number_);
    std::string reply;
    try {
      reply = pack(flags.claim() && !failure_ ? run(message, flags) : decline(message));
    } catch (...) {
      reply = pack({.error = std::current_exception()});
    }
    status_.setting_epoch = false;
    status_.running = 0;
    pool_.tidy();
    return reply;
  }

 private:
  engine::Result run(std::string_view message, TaskFlags& flags) {
    status_.progress.stage = engine::kNoStage;
    status_.since = Clock::now();
    status_.running = number_;
    engine::Task task;
    link_.collect(status_.repaid);
    link_.unpack(message, [&](WireReader& in) { task = read_task(in); });
    task.cancellation = {std::shared_ptr<void>(), &flags.cancellation};
    task.store = &store_;
    top_ = task.top;
    // A generator of an earlier epoch may be released at any time.
    if (!task.expansion || task.expansion->limit > 0) set_epoch(task.epoch);
    const engine::OneByOne careful(flags.suspect);
    const io::Helpers::Scope helped(helpers_);
    engine::Result result = runner_->run(std::move(task), &status_.progress);
    if (flags.cancellation.cancelled()) result.samples.clear();
    return result;
  }

  void set_epoch(std::uint64_t epoch) {
    if (epoch_ == epoch || !context_.hooks.set_epoch) return;
    epoch_.reset();
    status_.setting_epoch = true;
    try {
      context_.hooks.set_epoch(epoch);
    } catch (ForeignError& error) {
      error.set_context(fmt::format("set_epoch({}) in worker {}", epoch, id_));
      throw;
    }
    status_.setting_epoch = false;
    epoch_ = epoch;
  }

  engine::Result decline(std::string_view message) {
    link_.unpack(message, [](WireReader& /*in*/) {});
    return {.error = failure_};
  }

  std::string pack(const engine::Result& result) {
    return link_.pack([&](WireWriter& out) {
      write_result(out, result, runner_->plan(), top_);
      write_notices(out, notices_.take());
    });
  }

  const WorkerContext& context_;
  std::size_t id_;
  WorkerStatus& status_;
  SharedPool pool_;
  SharedMemoryLink link_;
  SharedStore store_{Descriptor(context_.store)};
  std::optional<engine::Runner> runner_;
  std::uint64_t number_ = 0;
  std::exception_ptr failure_;
  /// The last stage of the latest task, and the epoch that `set_epoch` last got.
  engine::StageId top_ = engine::kNoStage;
  std::optional<std::uint64_t> epoch_;
  LogCapture notices_;
  io::Helpers helpers_;
};

}  // namespace

void exit_with_error(int socket, const std::exception_ptr& error) {
  send_message(socket, encode(ProcessEvent{.kind = ProcessEvent::Kind::kFailed, .error = error}));
  // If it ended now, the loader might hear of that first and never read the reason.
  while (receive_message(socket)) {
  }
  exit_now(EXIT_FAILURE);
}

void run_worker(const WorkerContext& context, std::size_t id, int socket) {
  const Birthplace birthplace;
  keep_freed_memory();
  try {
    initialise(context, id);
  } catch (...) {
    exit_with_error(socket, std::current_exception());
  }
  Worker worker(context, id);
  std::string reply = encode(ProcessEvent{});
  // A child that a user's function forked and let return must not answer too.
  while (birthplace.here() && send_message(socket, reply)) {
    auto message = receive_message(socket);
    for (; message && message->empty(); message = receive_message(socket)) {
      if (const auto spec = receive_message(socket)) worker.switch_plan(*spec);
    }
    if (!message) break;
    reply = worker.answer(*message);
  }
  try {
    if (birthplace.here() && context.hooks.finish) context.hooks.finish();
  } catch (...) {
    exit_now(EXIT_FAILURE);
  }
  exit_now(EXIT_SUCCESS);
}

}  // namespace feedline::workers
