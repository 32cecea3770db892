#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "loader/steps/step_source.h"

namespace feedline::loading {

/// Checks that ranks which shard one iterable read the same items, and that ranks with their own
/// share (`sharded=True`) do not. Each rank sends digests of its items to the next rank, and
/// compares them with those of the previous one. Not thread-safe.
class IterableWatch {
 public:
  /// Whether this rank has anything to compare.
  static bool is_needed(const engine::Plan& plan, const Layout& layout, const Peers& peers);

  /// `run` must outlive it. If `in_step`, the ranks begin this epoch together.
  IterableWatch(engine::EpochRun& run, const Layout& layout, Peers peers, bool in_step);

  /// Sends what the run has read since the last call.
  void send();

  /// Compares what has come, and waits only for the first message. Throws DistributedError.
  void compare();

 private:
  /// By where a stretch ends, then by stage and reader. The last stretch is at the largest place.
  using StretchKey = std::tuple<std::uint64_t, engine::StageId, std::uint64_t>;

  Tag tag(std::uint64_t number) const;
  void receive(const std::string& message);
  void compare_stretch(const engine::IterableDigest& own, const engine::Trail& other);

  engine::EpochRun& run_;
  Peers peers_;
  int previous_;
  int next_;
  bool waits_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::map<StretchKey, engine::IterableDigest> own_;
  std::map<StretchKey, engine::Trail> others_;
  bool warned_ = false;
};

}  // namespace feedline::loading
