#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "feedline/reading_service/communicator.h"
#include "loader/peers/letter.h"
#include "loader/peers/relay.h"
#include "loader/peers/standings.h"
#include "ranks/routes.h"

namespace feedline::loading {

/// What must be the same on all ranks: names, such as "seed", and this rank's values.
using Terms = std::vector<std::pair<std::string, std::string>>;

/// A loader's messages to and from the other ranks. It files incoming ones by tag, and turns a wait
/// that can never end into an error that names the rank. Sending never waits. Thread-safe.
///
/// Every start of an iterator is a *run*. All ranks number the runs alike, which keeps the messages
/// of an abandoned epoch out of the next.
///
/// If ranks may end while others go on, so may the relays of a notice. A rank that ends its run
/// then hands its *estate*, which is its own notice and those that it was handed, to an *heir* that
/// is still running. Once anybody gathers, each rank tells all others of its estate.
class PeerChannel final : private Relay::Recipient {
 public:
  /// Called now and then during a wait, with the ranks that hold it up. It throws to give up.
  using Waiter = std::function<void(const std::vector<int>& missing)>;

  /// `timeout` is the shortest time after which a waiter gives up.
  PeerChannel(std::unique_ptr<Communicator> communicator, int rank, int world_size, double timeout,
              bool ranks_may_end_early);
  ~PeerChannel() override;

  void begin_run();
  std::uint64_t run() const noexcept { return run_; }

  /// Tell the peers that this rank takes no more steps in this run, or why it failed. They wait for
  /// no trainer, but to find an heir they may wait for other ranks' relays, a few seconds at most.
  void leave(const std::string& how) { give_notice({run_, Topic::kLeft}, how); }
  void fail(std::uint64_t batches, const std::string& message);

  /// Once a tag is sent to one rank, it must be sent to all that wait for it.
  void send(int to, const Tag& tag, std::string_view payload);
  void send_to_all(const Tag& tag, std::string_view payload);

  /// One message from each of `ranks`, in that order. Throws DistributedError.
  std::vector<std::optional<std::string>> receive(const std::vector<int>& ranks, const Tag& tag,
                                                  const Waiter& waiter,
                                                  IfLeft if_left = IfLeft::kFail);

  /// Collective. Sends `own` to all peers, and returns all ranks' messages in the order of ranks.
  std::vector<std::optional<std::string>> all_gather(const Tag& tag, std::string own,
                                                     const Waiter& waiter,
                                                     IfLeft if_left = IfLeft::kFail);

  /// Collective. Throws DistributedError on every rank, naming the odd one out, unless all agree.
  void agree_on(const Terms& terms, std::uint64_t run, const Waiter& waiter);

  /// The message from `rank`, if it has come.
  std::optional<std::string> try_receive(int rank, const Tag& tag);

  /// All other ranks.
  const std::vector<int>& peers() const noexcept { return peers_; }

  /// Throws DistributedError if a peer has died in this run, or failed within `batches` batches.
  void check(std::uint64_t batches) const;

  /// Throws DistributedError if one of `ranks` has failed in a run that this rank got through.
  void check_earlier_failure(const std::vector<int>& ranks) const;

  std::uint64_t bytes_sent() const noexcept { return relay_.bytes_sent(); }

 private:
  void on_letters(std::span<const Letter> letters) override;
  void note_sent(const Tag& tag);
  void give_notice(const Tag& tag, std::string_view text);
  void find_heir(std::uint64_t run);

  // These need the mutex.
  void take_estate(const Letter& letter);
  void add_to_estate(std::string_view notices);
  void publish_estate();

  ranks::Routes routes_;
  const bool needs_heirs_;
  std::vector<int> peers_;
  std::atomic<std::uint64_t> run_{0};
  std::atomic<bool> troubled_{false};         // whether any peer has failed or closed
  std::atomic<std::uint64_t> failed_run_{0};  // the last one that failed on this rank

  mutable std::mutex mutex_;  // guards the next group, and changes of run_
  std::map<Tag, std::map<int, std::string>> inbox_;
  Standings standings_{routes_};
  std::vector<Tag> last_sent_;   // of each topic
  std::uint64_t ended_run_ = 0;  // the last one of which this rank has given notice
  std::string estate_;           // of this run
  bool publishes_estate_ = false;
  bool has_heir_ = false;
  std::set<int> declined_;     // to be the heir
  std::string broken_gather_;  // why the last all_gather failed
  std::condition_variable changed_;

  Relay relay_;  // last, so that its calls end first
};

/// What it takes to talk to the other ranks during one run.
struct Peers {
  std::shared_ptr<PeerChannel> channel{};  ///< null if the ranks do not communicate
  std::uint64_t run = 0;
  std::function<PeerChannel::Waiter()> waiter{};  ///< makes the waiter for one wait
};

/// Throws the DistributedError for ranks that have kept this one waiting for `seconds`.
[[noreturn]] void throw_stalled(const std::vector<int>& ranks, double seconds, const char* doing);

}  // namespace feedline::loading
