#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "workers/control_block.h"
#include "workers/server_start.h"

namespace feedline::workers {

/// Starts the fork server, has it start the workers, and replaces any process that dies. Unless a
/// method says otherwise, only the thread that calls `run` may call it. Any may `post` and `stop`.
class Supervisor {
 public:
  /// Why a worker is gone.
  struct Death {
    /// As in "worker 2 was killed by SIGSEGV".
    std::string cause;
    /// False if it was ended from outside, whatever it was doing.
    bool by_itself = true;
  };

  class Listener {
   public:
    virtual ~Listener() = default;

    /// The worker takes tasks from now on.
    virtual void on_ready(std::size_t id) = 0;
    virtual void on_message(std::size_t id, std::string message) = 0;

    /// The worker has died, perhaps before it was ready. Its status stays until this returns.
    virtual void on_death(std::size_t id, const Death& death) = 0;

    /// No worker will be ready again.
    virtual void on_failure(const std::exception_ptr& error) = 0;

    /// Called some time after `request_tick`.
    virtual void on_tick() = 0;
  };

  /// A process that dies before it is ready is started again up to `max_restarts` times in a row.
  static std::unique_ptr<Supervisor> make(ControlBlock control,
                                          std::function<ServerProcess()> start_server,
                                          int max_restarts);
  virtual ~Supervisor() = default;

  /// Serves `listener` until `stop`, and then ends every process.
  virtual void run(Listener& listener) = 0;
  virtual void stop() = 0;
  virtual void post(std::function<void()> call) = 0;

  /// Whether the fork server is still building its pipe. For any thread.
  virtual bool starting() const = 0;

  virtual void send(std::size_t id, std::string message) = 0;

  /// Has the worker killed and replaced.
  virtual void replace(std::size_t id) = 0;

  virtual void request_tick() = 0;
};

}  // namespace feedline::workers
