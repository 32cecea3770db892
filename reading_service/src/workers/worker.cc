#include "workers/worker.h"

#include <fmt/core.h>
#include <malloc.h>

#include <cstdlib>

#include "feedline/pipes/internal/draws.h"
#include "feedline/pipes/internal/runner.h"
#include "workers/channel.h"
#include "workers/exchange.h"
#include "workers/messages.h"
#include "workers/notices.h"
#include "workers/shared_store.h"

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

void initialise(const Workshop& workshop, std::size_t seat) {
  const std::span<Seat> seats = workshop.board.seats();
  try {
    seats[seat].initialising = true;
    if (workshop.host.init) workshop.host.init(seat, seats.size());
    seats[seat].initialising = false;
  } catch (ForeignError& error) {
    error.set_context(fmt::format("worker_init_fn of worker {}", seat));
    throw;
  }
}

class Worker {
 public:
  Worker(const Workshop& workshop, std::size_t seat)
      : workshop_(workshop),
        seat_number_(seat),
        seat_(workshop.board.seats()[seat]),
        pool_(workshop.board, seat_.arenas),
        exchange_(workshop.board.file(), pool_),
        runner_(std::in_place, workshop.plan, pool_) {}

  /// Goes on with another plan. If it cannot, its tasks end in the error that says why.
  void brief(std::string_view briefing) {
    epoch_.reset();
    try {
      runner_.emplace(build_plan(workshop_.host, decode_briefing(briefing)), pool_);
      // The loader's process has built the same pipe, and said all that.
      notices_.take();
      initialise(workshop_, seat_number_);
      failure_ = nullptr;
    } catch (...) {
      seat_.initialising = false;
      failure_ = std::current_exception();
    }
  }

  /// The reply to the next task. It is empty of samples if the loader has taken the task back.
  std::string answer(std::string_view message) {
    Order& order = seat_.order(++number_);
    std::string reply;
    try {
      reply = pack(order.claim() && !failure_ ? run(message, order) : decline(message));
    } catch (...) {
      reply = pack({.error = std::current_exception()});
    }
    seat_.setting_epoch = false;
    seat_.running = 0;
    pool_.tidy();
    return reply;
  }

 private:
  engine::Result run(std::string_view message, Order& order) {
    seat_.progress.stage = engine::kNoStage;
    seat_.since = Clock::now();
    seat_.running = number_;
    engine::Task task;
    exchange_.unpack(message, [&](WireReader& in) { task = read_task(in); });
    task.cancellation = {std::shared_ptr<void>(), &order.cancellation};
    task.store = &store_;
    top_ = task.top;
    // A generator of an earlier epoch may be released at any time.
    if (!task.expansion || task.expansion->limit > 0) set_epoch(task.epoch);
    const engine::OneByOne careful(order.suspect);
    engine::Result result = runner_->run(std::move(task), &seat_.progress);
    if (order.cancellation.cancelled()) result.samples.clear();
    return result;
  }

  void set_epoch(std::uint64_t epoch) {
    if (epoch_ == epoch || !workshop_.host.set_epoch) return;
    epoch_.reset();
    seat_.setting_epoch = true;
    try {
      workshop_.host.set_epoch(epoch);
    } catch (ForeignError& error) {
      error.set_context(fmt::format("set_epoch({}) in worker {}", epoch, seat_number_));
      throw;
    }
    seat_.setting_epoch = false;
    epoch_ = epoch;
  }

  engine::Result decline(std::string_view message) {
    exchange_.unpack(message, [](WireReader& /*in*/) {});
    return {.error = failure_};
  }

  std::string pack(const engine::Result& result) {
    return exchange_.pack([&](WireWriter& out) {
      write_result(out, result, runner_->plan(), top_);
      write_notices(out, notices_.take());
    });
  }

  const Workshop& workshop_;
  std::size_t seat_number_;
  Seat& seat_;
  SharedPool pool_;
  Exchange exchange_;
  SharedStore store_{Descriptor(kStoreDescriptor)};
  std::optional<engine::Runner> runner_;
  std::uint64_t number_ = 0;
  std::exception_ptr failure_;
  /// The last stage of the latest task, and the epoch that the host was last told.
  engine::StageId top_ = engine::kNoStage;
  std::optional<std::uint64_t> epoch_;
  NoticeBox notices_;
};

}  // namespace

void give_up(int socket, const std::exception_ptr& error) {
  send_message(socket, encode(Report{.kind = Report::Kind::kFailed, .error = error}));
  // If it ended now, the loader might hear of that first and never read the reason.
  while (receive_message(socket)) {
  }
  leave(EXIT_FAILURE);
}

void run_worker(const Workshop& workshop, std::size_t seat, int socket) {
  const Birthplace birthplace;
  keep_freed_memory();
  try {
    initialise(workshop, seat);
  } catch (...) {
    give_up(socket, std::current_exception());
  }
  Worker worker(workshop, seat);
  std::string reply = encode(Report{});
  // A child that a user's function forked and let return must not answer too.
  while (birthplace.here() && send_message(socket, reply)) {
    auto message = receive_message(socket);
    for (; message && message->empty(); message = receive_message(socket)) {
      if (const auto briefing = receive_message(socket)) worker.brief(*briefing);
    }
    if (!message) break;
    reply = worker.answer(*message);
  }
  leave(EXIT_SUCCESS);
}

}  // namespace feedline::workers
