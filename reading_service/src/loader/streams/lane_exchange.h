#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "loader/steps/step_source.h"
#include "loader/streams/lane_progress.h"

namespace feedline::loading {

/// A sample and its place in the global order.
struct PlacedSample {
  std::uint64_t place = 0;
  engine::Sample sample;
};

/// A step of this rank whose samples are being collected.
struct PartialStep {
  void add(PlacedSample placed) {
    places.push_back(placed.place);
    samples.push_back(std::move(placed.sample));
  }
  void sort_by_place();

  StepFacts facts;
  /// Apart from their places, so that a task can take them as they are.
  engine::Samples samples{};
  std::vector<std::uint64_t> places{};
  /// The moves that bring it the rest.
  std::vector<schedule::Move> awaited{};
};

/// The messages of a stream's rounds. In each, every rank tells all others about its lanes, and
/// then sends the samples that the resulting steps move. Lane l belongs to rank l mod W.
class LaneExchange {
 public:
  /// `plan` must outlive it. Not thread-safe.
  LaneExchange(Peers peers, const engine::Plan& plan, const Layout& layout)
      : peers_(std::move(peers)), plan_(plan), layout_(layout) {}

  /// Sends this rank's reports, in the order of its lanes, and the size of its samples.
  void post(const std::vector<LaneReport>& reports, std::uint64_t sample_bytes) const;

  /// Waits for the others' reports and records them. No lane may have gained over `most`
  /// samples. Returns the largest size of samples.
  std::uint64_t collect(LaneProgress& progress, std::uint64_t most) const;

  /// Carries out `moves` as far as they concern `step`, which holds its rank's own samples.
  void dispatch(const std::vector<schedule::Move>& moves, PartialStep& step);

  /// Sends what was dispatched, waits for what `steps` await, and ends the round.
  void finish_round(std::deque<PartialStep>& steps);

 private:
  Peers peers_;
  const engine::Plan& plan_;
  Layout layout_;
  std::uint64_t round_ = 0;
  std::map<int, std::vector<PlacedSample>> outgoing_;
};

}  // namespace feedline::loading
