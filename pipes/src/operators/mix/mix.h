#pragma once

#include <string>
#include <vector>

#include "feedline/pipes/internal/adjustable.h"
#include "operators/mix/weight_history.h"

namespace feedline::engine {

/// What a mix keeps in one lane.
struct MixLane final : LaneState {
  MixLane(const WeightHistory::Weights& weights, WeightHistory history)
      : weights(weights), history(std::move(history)), drawn(weights.size()) {}

  Value save(bool shared) const override;
  /// The draws that are read again decide where old weights end, so none may be made early.
  bool allows_reading_ahead() const override { return !history.undecided(); }

  const WeightHistory::Weights& weights;
  WeightHistory history;
  /// The samples drawn from each input that the `SourceCounter` has not taken yet.
  std::vector<std::uint64_t> drawn;
};

class MixNode final : public Node, public Streamed, public Adjustable {
 public:
  MixNode(const Inputs& inputs, const std::vector<double>& weights, MixStop stop,
          const std::vector<std::string>& names);

  /// One for each input, or none.
  const std::vector<std::string>& names() const noexcept { return names_; }

  std::unique_ptr<Cursor> open(const Context& context) const override;
  Value settings() const override { return WeightHistory::encode_weights(weights_); }
  std::unique_ptr<LaneState> load(const List& saved) const override;
  bool adjust(const Value& old_settings, std::span<SavedLane> lanes, bool shared,
              bool whole) const override;

 private:
  std::vector<double> weights_;
  MixStop stop_;
  std::vector<std::string> names_;
};

}  // namespace feedline::engine
