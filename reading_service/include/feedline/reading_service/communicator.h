#pragma once

#include <functional>
#include <memory>
#include <string>

namespace feedline {

/// One loader's private line to the same loader on every other rank. Messages between two ranks
/// arrive whole and in order. Thread-safe. The destructor tries for a moment to get queued messages
/// out, but never waits for a peer to act; once it has returned, the listener is not called.
class Communicator {
 public:
  /// Called on any thread. Its methods are quick, and do not call the communicator.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_message(int from, std::string message) = 0;

    /// No more will come from that rank. A transport that cannot tell never calls this. One that
    /// connects on demand need call it only for ranks that have sent or been sent something.
    virtual void on_closed(int from, const std::string& reason) = 0;
  };

  virtual ~Communicator() = default;

  /// Starts delivery, also of what has arrived so far. Called once; `listener` outlives this.
  virtual void listen(Listener& listener) = 0;

  /// Queues `message` for another rank, and returns at once. A message to a rank that has gone is
  /// dropped. It travels whether or not any other method is called.
  virtual void send(int to, std::string message) = 0;
};

/// Called every few hundredths of a second during a wait. It throws to end the wait, as on Ctrl-C.
using Poll = std::function<void()>;

/// A process's place among the ranks that share one epoch.
struct Ranks {
  int rank = 0;
  int world_size = 1;
  /// How many ranks of the whole job share this machine's cores.
  int local_size = 1;
  /// How many seconds to wait for another rank.
  double timeout = 1800;

  /// Opens a new channel. It is collective, runs on the thread that iterates the loader, and throws
  /// DistributedError, naming the missing ranks where it can. It need not wait for the others, if
  /// what is sent to them is kept. Empty means no communication.
  std::function<std::unique_ptr<Communicator>(const Poll&)> connect{};
};

}  // namespace feedline
