#pragma once

// For launchers of your own: how to build a Group on a key-value store.

#include <memory>
#include <optional>
#include <string>

#include "feedline/reading_service/distributed.h"

namespace feedline {

/// Where the ranks leave their addresses while they connect. It is called only on the thread
/// that connects, never waits for a rank, and may throw. Leftovers of an earlier run do no harm.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  /// Publishes a line of text for this rank, in place of any earlier one.
  virtual void post(const std::string& card) = 0;

  /// What `rank` last posted, if anything.
  virtual std::optional<std::string> find(int rank) = 0;
};

/// Connects `size` ranks over TCP, and gives the Group for all of their loaders, which share its
/// connections. It is collective, and throws DistributedError. A rank asks `rendezvous` for the
/// cards of five others at most. Rank 0 returns only when no rank needs it any more, so it may then
/// clear or end the store. Any other rank may clear its own card when it has returned.
GroupPtr tcp_group(Rendezvous& rendezvous, int rank, int size, double timeout,
                   const Poll& poll = {});

/// Opens one channel of a new `tcp_group`, as `Ranks::connect` does.
std::unique_ptr<Communicator> connect_over_tcp(Rendezvous& rendezvous, int rank, int size,
                                               double timeout, const Poll& poll);

}  // namespace feedline
