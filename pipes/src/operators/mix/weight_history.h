#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "feedline/core/value.h"

namespace feedline::engine {

/// The weights that one `mix` had in one lane before they were changed at a resume.
///
/// Later stages restore themselves by reading again from a mark, and must be given the samples that
/// they had before. So old weights hold for every draw that is made again, and end with the first
/// that is not. That place is then kept until no mark lies before it.
///
/// Where several cursors read one mix's sequence, old weights must end at the same draw in all.
/// Each lane then saves how far it has drawn, and they end at the furthest of those.
class WeightHistory {
 public:
  using Weights = std::vector<double>;
  /// `Context::round`, and the number of the draw within it.
  using Draw = std::pair<std::uint64_t, std::uint64_t>;

  /// Notes that the draws so far were made with `weights`, unless earlier ones have yet to end.
  void retire(Weights weights);

  /// The old weights for this draw, or null if the pipe's own apply.
  const Weights* at(Draw draw, bool again);

  /// Notes that, after the earlier ones, `weights` hold at least up to `end`.
  void extend(const Weights& weights, Draw end);

  /// The draw after the furthest that was asked for, or that has weights noted.
  Draw reached() const;

  void forget_before(Draw draw);

  bool empty() const noexcept { return eras_.empty(); }

  /// Whether it is still open where the last old weights end.
  bool undecided() const noexcept { return !empty() && !eras_.back().end; }

  /// As plain JSON data. Decoding, for a mix of `sources` pipes, throws StateError.
  List encode() const;
  static WeightHistory decode(const List& encoded, std::size_t sources);
  static Value encode_weights(const Weights& weights);
  static Weights decode_weights(const Value& encoded, std::size_t sources);

 private:
  struct Era {
    Weights weights;
    std::optional<Draw> end{};
  };

  std::vector<Era> eras_;
  Draw asked_;
};

}  // namespace feedline::engine
