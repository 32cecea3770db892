#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "workers/board.h"
#include "workers/process.h"

namespace feedline::workers {

/// Keeps a worker in each seat of a board: starts the helper, has it start the workers, and
/// replaces whichever dies. All but `post` and `stop` is for the thread that calls `run`.
class Crew {
 public:
  /// Why a worker is gone.
  struct Loss {
    /// As in "worker 2 was killed by SIGSEGV".
    std::string cause;
    /// False if it was ended from outside, whatever it was doing.
    bool by_itself = true;
  };

  class Listener {
   public:
    virtual ~Listener() = default;

    /// The seat's worker takes tasks from now on.
    virtual void on_ready(std::size_t seat) = 0;
    virtual void on_message(std::size_t seat, std::string message) = 0;

    /// The seat's worker, ready or not, is dead. The seat is as it left it until this returns.
    virtual void on_lost(std::size_t seat, const Loss& loss) = 0;

    /// No worker will be ready again.
    virtual void on_failure(const std::exception_ptr& error) = 0;

    /// Some time after `request_tick`.
    virtual void on_tick() = 0;
  };

  /// A process that dies before it is ready is started again up to `max_restarts` times in a row.
  static std::unique_ptr<Crew> make(Board board, Spawner spawner, int max_restarts);
  virtual ~Crew() = default;

  /// Serves `listener` until `stop`, and then ends every process. The helper is bound to the
  /// calling thread, and dies with it.
  virtual void run(Listener& listener) = 0;
  virtual void stop() = 0;
  virtual void post(std::function<void()> call) = 0;

  /// Whether the helper is still building its pipe. For any thread.
  virtual bool starting() const = 0;

  /// The helper's, or 0 while there is none. For any thread.
  virtual pid_t helper_pid() const = 0;

  virtual void send(std::size_t seat, std::string message) = 0;

  /// Has the seat's worker killed and replaced.
  virtual void replace(std::size_t seat) = 0;

  virtual void request_tick() = 0;
};

}  // namespace feedline::workers
