#include "workers/supervisor.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <vector>

#include "workers/connection.h"
#include "workers/messages.h"
#include "workers/process.h"

namespace feedline::workers {
namespace {

/// How long the fork server gets to end its workers and itself.
constexpr std::chrono::milliseconds kGrace{800};

/// The fork server or a worker.
struct Child {
  void disconnect() {
    if (connection) std::exchange(connection, nullptr)->close();
  }

  std::shared_ptr<Connection> connection;
  bool ready = false;
  bool kill_requested = false;
  /// How many processes in a row have died in this place without getting ready.
  int deaths = 0;
};

class AsioSupervisor final : public Supervisor {
 public:
  AsioSupervisor(ControlBlock control, std::function<ServerProcess()> start_server,
                 int max_restarts)
      : control_(std::move(control)),
        start_server_(std::move(start_server)),
        max_restarts_(max_restarts),
        workers_(control_.workers().size()) {}

  void run(Listener& listener) override {
    listener_ = &listener;
    const auto busy = asio::make_work_guard(context_);
    post([this] { start_server(); });
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (...) {
        starting_ = false;
        listener.on_failure(std::current_exception());
        stop_all("");
      }
    }
    stop_all("");
  }

  void stop() override { context_.stop(); }
  void post(std::function<void()> call) override { asio::post(context_, std::move(call)); }
  bool starting() const override { return starting_; }

  void send(std::size_t id, std::string message) override {
    workers_[id].connection->send(std::move(message));
  }

  void replace(std::size_t id) override {
    if (!std::exchange(workers_[id].kill_requested, true)) ask(id);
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
  void start_server() {
    starting_ = true;
    ServerProcess process = start_server_();
    end_server_ = std::move(process.end);
    server_.connection =
        Connection::open(context_, std::move(process.socket), [this](const auto& message) {
          message ? on_server_message(decode_event(*message)) : on_server_death();
        });
  }

  void start_worker(std::size_t id) {
    control_.workers()[id].reset();
    auto [ours, theirs] = socket_pair();
    workers_[id].connection = Connection::open(context_, std::move(ours), [this, id](auto message) {
      on_worker_message(id, std::move(message));
    });
    ask(id, {theirs.get()});
  }

  /// A fork server that does not listen is dealt with like a dead one, when its connection closes.
  void ask(std::size_t id, std::initializer_list<int> descriptors = {}) const {
    if (send_request(server_.connection->descriptor(), id, descriptors)) return;
    if (const pid_t server = control_.server_pid(); server > 0) kill(server, SIGKILL);
  }

  static void mark_ready(Child& child, const ProcessEvent& event) {
    if (event.error) std::rethrow_exception(event.error);
    child.ready = true;
    child.deaths = 0;
  }

  void on_server_message(const ProcessEvent& event) {
    if (event.kind == ProcessEvent::Kind::kWorkerEnded)
      return on_worker_death(event.id, event.status);
    mark_ready(server_, event);
    starting_ = false;
    for (std::size_t id = 0; id < workers_.size(); ++id) start_worker(id);
  }

  void on_worker_message(std::size_t id, std::optional<std::string> message) {
    // Only the fork server can tell that a worker is dead, and why.
    if (!message) return ask(id);
    if (workers_[id].ready) return listener_->on_message(id, std::move(*message));
    mark_ready(workers_[id], decode_event(*message));
    listener_->on_ready(id);
  }

  void on_worker_death(std::size_t id, int status) {
    Child& worker = workers_.at(id);
    const Death death{fmt::format("worker {} {}", id, describe_end(status)),
                      !worker.kill_requested};
    const bool was_ready = worker.ready;
    const bool was_idle = control_.workers()[id].running == 0;
    disconnect(id, death);
    if (death.by_itself && was_idle) {
      count_death(worker, was_ready ? death.cause : death.cause + " while starting");
    }
    start_worker(id);
  }

  void on_server_death() {
    const bool was_ready = server_.ready;
    const std::optional<int> status = stop_all("the workers' parent process died");
    const std::string cause = "the workers' parent process " + describe_end(status);
    if (!was_ready && status && WIFEXITED(*status)) {
      throw WorkerError(cause +
                        " before it had built the pipe; see its output for the reason. In C++, "
                        "every run of the program must construct its PipeFactory first.");
    }
    count_death(server_, was_ready ? cause : cause + " while building the pipe");
    start_server();
  }

  void count_death(Child& child, const std::string& cause) const {
    if (++child.deaths <= max_restarts_) return;
    throw WorkerError(
        fmt::format("{}, and max_restarts={} allows no further try", cause, max_restarts_));
  }

  void disconnect(std::size_t id, const Death& death) {
    Child& worker = workers_[id];
    worker.disconnect();
    worker.ready = worker.kill_requested = false;
    listener_->on_death(id, death);
  }

  /// Ends every process, and returns the fork server's status.
  std::optional<int> stop_all(const std::string& cause) {
    if (!end_server_) return std::nullopt;
    for (Child& worker : workers_) worker.disconnect();
    server_.disconnect();
    const auto grace = std::exchange(server_.ready, false) ? kGrace : std::chrono::milliseconds(0);
    const std::optional<int> status = std::exchange(end_server_, nullptr)(grace);
    control_.server_pid() = 0;
    for (std::size_t id = 0; id < workers_.size(); ++id) disconnect(id, {cause, false});
    return status;
  }

  ControlBlock control_;
  std::function<ServerProcess()> start_server_;
  decltype(ServerProcess::end) end_server_;
  int max_restarts_;
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  bool ticking_ = false;
  std::atomic<bool> starting_{true};
  Listener* listener_ = nullptr;
  Child server_;
  std::vector<Child> workers_;
};

}  // namespace

std::unique_ptr<Supervisor> Supervisor::make(ControlBlock control,
                                             std::function<ServerProcess()> start_server,
                                             int max_restarts) {
  return std::make_unique<AsioSupervisor>(std::move(control), std::move(start_server),
                                          max_restarts);
}

}  // namespace feedline::workers
