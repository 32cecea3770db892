#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/peers/letter.h"
#include "ranks/routes.h"

namespace feedline::loading {

/// What a wait does about a rank that has left the run without sending.
enum class IfLeft : std::uint8_t { kFail, kDoWithout, kKeepWaiting };

/// The payload of a kLeft or kFault. A notice may take a quicker way than earlier letters of its
/// origin, so it lists the last tag of each topic that was sent, and does not hold for those.
std::string encode_notice(std::string_view text, std::span<const Tag> sent);

/// What is known of the other ranks' leaving, failing and closing, and so of letters that can never
/// come. The methods that check throw DistributedError. Not thread-safe.
class Standings {
 public:
  /// `routes` must outlive it.
  explicit Standings(const ranks::Routes& routes)
      : routes_(routes), peers_(static_cast<std::size_t>(routes.size())) {}

  /// Returns whether it tells of a failure or a closing. Throws Error if it is damaged.
  bool note(const Letter& notice);

  /// Whether `rank` has left the run without sending `tag`.
  bool has_left_before(int rank, const Tag& tag) const;

  /// Whether `rank` has left `run`, failed in it or gone.
  bool has_ended(int rank, std::uint64_t run) const;

  bool is_never_coming(int rank, const Tag& tag, IfLeft if_left) const;

  /// `missing` have been the same ranks since `since`.
  void check_coming(std::span<const int> missing, std::chrono::steady_clock::time_point since,
                    const Tag& tag, IfLeft if_left) const;

  /// That no peer has died in `run`, or failed within `batches` batches.
  void check_run(std::uint64_t run, std::uint64_t batches) const;

  /// That the last failure of each of `ranks` was not in `run`.
  void check_not_failed_in(std::span<const int> ranks, std::uint64_t run) const;

 private:
  struct RunEnd {
    std::uint64_t run = 0;
    std::uint64_t batches = 0;
    std::string text;
    std::vector<Tag> sent;
  };

  struct Peer {
    bool has_sent(const Tag& tag) const;

    RunEnd left;
    RunEnd fault;
    std::string why_closed;
    /// Whether no more of its letters for all will come.
    bool closed = false;
    /// Since when no more direct ones will.
    std::optional<std::chrono::steady_clock::time_point> hung_up;
  };

  struct Obstacle {
    /// A failure makes other ranks leave in turn, so causes come before their effects. An absent
    /// rank has gone with no witness here, but its heir may yet tell that it had finished.
    enum class Kind : std::uint8_t { kFault, kDeath, kLeaving, kClosing, kAbsence };

    Kind kind;
    int rank;
  };

  std::optional<Obstacle> obstacle(int rank, const Tag& tag, IfLeft if_left) const;
  std::optional<Obstacle> state_of(int rank, std::uint64_t run, IfLeft if_left, bool gone) const;
  bool sends_no_more_direct(int rank, const Tag& tag) const;
  std::optional<int> closed_relay(int origin) const;
  [[noreturn]] void raise(Obstacle obstacle) const;

  const ranks::Routes& routes_;
  std::vector<Peer> peers_;
  bool any_closed_ = false;
};

/// What the other ranks are told when `rank` has failed.
std::string failure_of(int rank, std::string_view cause);

}  // namespace feedline::loading
