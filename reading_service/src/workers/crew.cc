#include "workers/crew.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/core.h>

#include <atomic>
#include <vector>

#include "workers/connection.h"
#include "workers/messages.h"

namespace feedline::workers {
namespace {

/// How long the helper gets to end its workers and itself.
constexpr std::chrono::milliseconds kGrace{800};

/// The helper or a worker.
struct Member {
  void disconnect() {
    if (connection) std::exchange(connection, nullptr)->close();
  }

  std::shared_ptr<Connection> connection;
  bool ready = false;
  bool condemned = false;
  /// Since one in its place was last ready.
  int deaths = 0;
};

class AsioCrew final : public Crew {
 public:
  AsioCrew(Board board, Spawner spawner, int max_restarts)
      : board_(std::move(board)),
        spawner_(std::move(spawner)),
        max_restarts_(max_restarts),
        workers_(board_.seats().size()) {}

  void run(Listener& listener) override {
    listener_ = &listener;
    const auto busy = asio::make_work_guard(context_);
    post([this] { start_helper(); });
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (...) {
        starting_ = false;
        listener.on_failure(std::current_exception());
        disband("");
      }
    }
    disband("");
  }

  void stop() override { context_.stop(); }
  void post(std::function<void()> call) override { asio::post(context_, std::move(call)); }
  bool starting() const override { return starting_; }
  pid_t helper_pid() const override { return helper_pid_; }

  void send(std::size_t seat, std::string message) override {
    workers_[seat].connection->send(std::move(message));
  }

  void replace(std::size_t seat) override {
    if (!std::exchange(workers_[seat].condemned, true)) ask({seat});
  }

  void request_tick() override {
    if (std::exchange(ticking_, true)) return;
    timer_.expires_after(engine::Cancellation::kLatency);
    timer_.async_wait([this](auto /*error*/) {
      ticking_ = false;
      listener_->on_tick();
    });
  }

 private:
  void start_helper() {
    starting_ = true;
    auto [ours, theirs] = socket_pair();
    helper_pid_ = spawner_.spawn(std::nullopt, theirs.get(), board_.file()->descriptor(),
                                 store_.descriptor());
    helper_.connection = Connection::open(context_, std::move(ours), [this](const auto& message) {
      message ? hear_helper(decode_report(*message)) : lose_helper();
    });
  }

  void start_worker(std::size_t seat) {
    board_.seats()[seat].vacate();
    auto [ours, theirs] = socket_pair();
    workers_[seat].connection = Connection::open(
        context_, std::move(ours), [this, seat](auto message) { hear(seat, std::move(message)); });
    ask({seat, std::move(theirs)});
  }

  /// A helper that does not listen is dealt with like a dead one, when its connection closes.
  void ask(const Request& request) const {
    if (!send_request(helper_.connection->descriptor(), request)) kill(helper_pid_, SIGKILL);
  }

  static void greet(Member& member, const Report& report) {
    if (report.error) std::rethrow_exception(report.error);
    member.ready = true;
    member.deaths = 0;
  }

  void hear_helper(const Report& report) {
    if (report.kind == Report::Kind::kWorkerEnded) return lose_worker(report.seat, report.status);
    greet(helper_, report);
    starting_ = false;
    for (std::size_t seat = 0; seat < workers_.size(); ++seat) start_worker(seat);
  }

  void hear(std::size_t seat, std::optional<std::string> message) {
    // Only the helper can tell that a worker is dead, and why.
    if (!message) return ask({seat});
    if (workers_[seat].ready) return listener_->on_message(seat, std::move(*message));
    greet(workers_[seat], decode_report(*message));
    listener_->on_ready(seat);
  }

  void lose_worker(std::size_t seat, int status) {
    Member& worker = workers_.at(seat);
    const Loss loss{fmt::format("worker {} {}", seat, describe_end(status)), !worker.condemned};
    const bool was_ready = worker.ready;
    const bool was_idle = board_.seats()[seat].running == 0;
    vacate(seat, loss);
    if (loss.by_itself && was_idle) {
      count_death(worker, was_ready ? loss.cause : loss.cause + " while starting");
    }
    start_worker(seat);
  }

  void lose_helper() {
    const bool was_ready = helper_.ready;
    const std::optional<int> status = disband("the workers' parent process died");
    const std::string cause = "the workers' parent process " + describe_end(status);
    if (!was_ready && status && WIFEXITED(*status)) {
      throw WorkerError(cause +
                        " before it had built the pipe; see its output for the reason. In C++, "
                        "every run of the program must construct its PipeFactory first.");
    }
    count_death(helper_, was_ready ? cause : cause + " while building the pipe");
    start_helper();
  }

  void count_death(Member& member, const std::string& cause) const {
    if (++member.deaths <= max_restarts_) return;
    throw WorkerError(
        fmt::format("{}, and max_restarts={} allows no further try", cause, max_restarts_));
  }

  void vacate(std::size_t seat, const Loss& loss) {
    Member& worker = workers_[seat];
    worker.disconnect();
    worker.ready = worker.condemned = false;
    listener_->on_lost(seat, loss);
  }

  /// Ends every process, and returns the helper's status.
  std::optional<int> disband(const std::string& cause) {
    if (helper_pid_ == 0) return std::nullopt;
    for (Member& worker : workers_) worker.disconnect();
    helper_.disconnect();
    const auto grace = std::exchange(helper_.ready, false) ? kGrace : std::chrono::milliseconds(0);
    const std::optional<int> status = end_group(helper_pid_.exchange(0), grace);
    for (std::size_t seat = 0; seat < workers_.size(); ++seat) vacate(seat, {cause, false});
    return status;
  }

  Board board_;
  /// Only the workers look into it, but it outlasts them.
  SharedFile store_;
  Spawner spawner_;
  int max_restarts_;
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  bool ticking_ = false;
  std::atomic<bool> starting_{true};
  Listener* listener_ = nullptr;
  std::atomic<pid_t> helper_pid_{0};
  Member helper_;
  std::vector<Member> workers_;
};

}  // namespace

std::unique_ptr<Crew> Crew::make(Board board, Spawner spawner, int max_restarts) {
  return std::make_unique<AsioCrew>(std::move(board), std::move(spawner), max_restarts);
}

}  // namespace feedline::workers
