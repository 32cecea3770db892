// Whether the ranks' copies of a user's iterable are what the pipe takes them for.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "loader/steps/step_source.h"

namespace feedline::loading {

/// Ranks that share an iterable must read the same items, and those that have one each must not.
/// Each rank tells the next what it has read, and compares its own with that of the one before.
class IterableWatch {
 public:
  /// Whether this rank has anything to compare.
  static bool is_needed(const engine::Plan& plan, const Layout& layout, const Peers& peers);

  /// `run` must outlive it. If `in_step`, the ranks begin this epoch together.
  IterableWatch(engine::Run& run, const Layout& layout, Peers peers, bool in_step);

  /// Sends what the run has read since the last call.
  void tell();

  /// Compares what has come, and waits only for the first message. Throws DistributedError.
  void compare();

 private:
  /// By where a stretch ends, then by stage and reader. The last stretch is at the largest place.
  using Place = std::tuple<std::uint64_t, engine::StageId, std::uint64_t>;

  PeerChannel::Tag tag(std::uint64_t number) const;
  void note(const std::string& message);
  void judge(const engine::Glimpse& own, const engine::Trail& other);

  engine::Run& run_;
  Peers peers_;
  int previous_;
  int next_;
  bool waits_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::map<Place, engine::Glimpse> own_;
  std::map<Place, engine::Trail> others_;
  bool warned_ = false;
};

}  // namespace feedline::loading
