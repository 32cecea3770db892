#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "feedline/reading_service/communicator.h"
#include "loader/peers/letter.h"
#include "ranks/routes.h"

namespace feedline::loading {

/// Carries letters over a Communicator: direct ones, and those for all ranks along the Routes. Each
/// rank's letters for all arrive in order, and end with a kClosed if its end has closed.
///
/// A hop holds letters until it has that tag's from all of its origins, so a round costs one
/// message for each hop. If some are late, it sends the others after a while, which shows everybody
/// who is missing. Where there are relays, a thread of its own does that, whatever the trainer is
/// doing. Thread-safe. Sending never waits.
class Relay final : private Communicator::Listener {
 public:
  class Recipient {
   public:
    virtual ~Recipient() = default;
    /// Called on any thread. Of the relay it may call only `post`. It throws Error for damage.
    virtual void on_letters(std::span<const Letter> letters) = 0;
  };

  /// `routes` must outlive it. `timeout` is the shortest wait after which a rank will be blamed.
  Relay(std::unique_ptr<Communicator> communicator, const ranks::Routes& routes, double timeout);
  ~Relay() override;

  /// Starts delivery. Called once; `recipient` outlives this.
  void listen(Recipient& recipient);

  void send(int to, const Tag& tag, std::string_view payload);
  /// Like `send`, but leaves the work to the relay's thread.
  void post(int to, const Tag& tag, std::string_view payload);
  void broadcast(const Tag& tag, std::string_view payload);

  /// Has this rank's letters so far passed on without waiting for those of others.
  void hurry();

  /// The ranks to blame for the want of letters from `missing`. A rank that does not answer at all
  /// holds up those behind it too, so if any is known, it comes in their place.
  std::vector<int> suspects(std::vector<int> missing) const;

  std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  /// The letters that wait for one hop.
  struct Bag {
    std::string letters;
    Clock::time_point due = kNever;
  };

  /// How many letters of one tag have come, for each hop and in all.
  struct Tally {
    std::vector<int> by_hop;
    int total = 0;
    Clock::time_point since;
  };

  enum class Neighbour : std::uint8_t { kHeard, kAsked, kSilent, kClosed };

  void on_message(int from, std::string message) override;
  void on_closed(int from, const std::string& reason) override;

  // These need the mutex.
  void take(const Letter& letter, Clock::time_point now);
  Tally& tally_of(const Tag& tag, Clock::time_point now);
  void check_neighbours(Clock::time_point now);

  void run();
  /// Sends what was posted, and the bags that are due by `time`.
  void flush(Clock::time_point time);

  const ranks::Routes& routes_;
  Clock::duration data_hold_;
  Clock::duration notice_hold_;
  Clock::duration check_interval_;
  Recipient* recipient_ = nullptr;
  std::atomic<std::uint64_t> bytes_sent_{0};

  std::mutex sending_;  // keeps bags in order, from being emptied until they are sent

  mutable std::mutex mutex_;  // guards the next group. Nothing outside is called while it is held.
  std::vector<Bag> bags_;
  std::vector<std::pair<int, std::string>> posted_;
  std::map<Tag, Tally> tallies_;
  std::map<int, Neighbour> neighbours_;  // the ranks whose hops end here
  std::set<int> silent_;
  std::uint64_t own_run_ = 0;
  bool stopping_ = false;
  std::condition_variable has_work_;

  std::thread thread_;
  std::unique_ptr<Communicator> communicator_;  // last, so that its calls end first
};

}  // namespace feedline::loading
