#pragma once

#include <mpi.h>

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "feedline/reading_service/distributed.h"
#include "ranks/mailbox.h"

namespace feedline::mpi {

/// What has come in on one channel. Using any member but the mailbox needs an MpiLock.
struct Inbox {
  ranks::Mailbox mailbox;
  std::map<int, std::string> cards;       // each rank's latest
  std::map<int, std::string> unfinished;  // the pieces so far of a very long message
};

/// A private duplicate of one of the program's communicators, which carries the channels of all
/// loaders on it. It is never freed: Open MPI would hand messages that were still on their way to
/// the next communicator made. Thread-safe, since each method takes the MpiLock. None blocks.
class Multiplexer {
 public:
  /// The first call for a communicator is collective.
  static Multiplexer& of(MPI_Comm parent);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Whether all ranks have made their duplicate. Only `open` and `close` may be called before.
  bool ready();

  /// Takes the next channel, whose number is the same on every rank.
  std::pair<std::uint64_t, std::shared_ptr<Inbox>> open();
  /// Tells the ranks that this one has talked with. Others hear of it when they send something.
  void close(std::uint64_t channel);

  /// Gives `card` to the ranks that will look for it.
  void post(std::uint64_t channel, const std::string& card);
  void send(std::uint64_t channel, int to, std::string message);

  /// Moves the messages of all channels along. Returns whether more is likely to happen soon.
  bool progress();

  /// Makes progress until what was sent has left, for a moment at most.
  void flush();

  /// The connections that carry the channels instead, if only the program's thread may call MPI.
  /// It is for that thread alone.
  GroupPtr& tcp() { return tcp_; }

 private:
  enum class Kind : char { kCard, kPiece, kMessage, kGoodbye, kLast };

  /// A packet is its text, then the channel's number, then its Kind.
  struct Transfer {
    std::string packet;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  explicit Multiplexer(MPI_Comm parent);

  void finish(bool finalising);
  void transmit(std::uint64_t channel, int to, Kind kind, std::string text);
  void begin_receiving();
  void dispatch(int from, std::string packet);

  int rank_ = 0;
  int size_ = 1;
  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Request duplication_ = MPI_REQUEST_NULL;
  std::uint64_t opened_ = 0;
  GroupPtr tcp_;
  /// The ranks that a packet has gone to or come from, and those whose last has come.
  std::set<int> contacts_;
  std::set<int> finished_;
  bool finishing_ = false;
  /// Of open channels, and of those that only other ranks have opened so far.
  std::map<std::uint64_t, std::shared_ptr<Inbox>> inboxes_;
  std::list<Transfer> outgoing_;
  std::map<int, std::deque<Transfer>> incoming_;  // by sender, in order
};

}  // namespace feedline::mpi
