#pragma once

#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "feedline/reading_service/communicator.h"
#include "ranks/tcp/card.h"

namespace feedline::ranks {

/// One rank's TCP connections to the others of a group, which carry the channels of all its
/// loaders. It calls a rank when there is first something to send there, so only ranks that have
/// talked hear of each other's closing. It owns one thread, which sleeps while there is no traffic.
/// Thread-safe.
class Switchboard {
 public:
  struct Status {
    /// Whether a connection was ever made.
    bool linked = false;
    /// Why there is none now. It is set only after all that the rank sent has been delivered.
    std::optional<std::string> trouble{};
  };

  /// A forked child may drop its copy, but not use it.
  static std::shared_ptr<Switchboard> make(int rank, int size);
  virtual ~Switchboard() = default;

  /// Takes calls on a free port of `host`, in place of any earlier one. Throws `std::system_error`.
  virtual Card listen(const std::string& host) = 0;

  /// Starts to connect to the owner of `card`, and forgets earlier attempts, unless one succeeded.
  virtual void call(int rank, const Card& card) = 0;

  /// Takes the text of every rank's card. Until then, only linked ranks can be sent anything.
  virtual void set_cards(std::vector<std::string> cards) = 0;

  /// Starts to connect, unless that has been done from either side.
  virtual void link(int rank) = 0;
  virtual Status status(int rank) const = 0;

  /// The nth call on each rank opens the same channel, which keeps the switchboard alive.
  virtual std::unique_ptr<Communicator> open_channel() = 0;
};

/// Says that `rank` could not make a socket, and what may help.
std::string cannot_open(int rank, const std::system_error& error);

}  // namespace feedline::ranks
