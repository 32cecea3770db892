#include "operators/mix/mix.h"

#include <fmt/format.h>

#include "feedline/core/internal/permutation.h"
#include "operators/operator.h"
#include "operators/weights.h"

namespace feedline {
namespace engine {
namespace {

/// Draw n depends on n, on the weights and on which inputs have ended, so a position is a count and
/// the inputs'.
class MixCursor final : public Cursor {
 public:
  MixCursor(const Context& context, MixStop stop)
      : context_(context),
        inputs_(open_inputs(context)),
        lane_(dynamic_cast<MixLane&>(
            *context.run().lane_states.at({context.owner(), context.stage()}))),
        stop_(stop),
        key_(derive(context.key(), context.lane.index)),
        open_(inputs_.size(), 1) {}

  std::optional<Sample> next() override {
    while (const auto chosen = draw()) {
      if (auto sample = inputs_[*chosen].next()) {
        sample->occurrence = derive(sample->occurrence, *chosen);
        lane_.drawn[*chosen] += context_.counts_draws() ? 1 : 0;
        return sample;
      }
      end(*chosen);
    }
    return std::nullopt;
  }

  Value save() const override { return List{draws_, ended_, save_inputs(inputs_)}; }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 3);
    draws_ = count_of(fields[0]);
    for (const Value& input : fields[1].as_list()) {
      if (count_of(input) >= inputs_.size()) throw StateError("the position of mix is damaged");
      end(count_of(input));
    }
    restore_inputs(inputs_, fields[2]);
    lane_.history.forget_before({context_.round, draws_});
  }

 private:
  /// Each run of this many draws takes one point from each of as many equal parts of [0, 1), in a
  /// random order. Every source thus gets its share of the run to within two samples.
  static constexpr std::uint64_t kStrata = 1024;

  double next_point() {
    if (!strata_ || draws_ % kStrata == 0)
      strata_.emplace(kStrata, derive(~key_, draws_ / kStrata));
    const auto stratum = static_cast<double>((*strata_)(draws_ % kStrata));
    return (stratum + Rng(derive(key_, draws_++)).uniform()) / kStrata;
  }

  std::optional<std::size_t> draw() {
    const auto* old = lane_.history.at({context_.round, draws_}, context_.run().rereads > 0);
    const std::vector<double>& weights = old != nullptr ? *old : lane_.weights;
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) total += weights[i] * open_[i];
    if (total == 0) return std::nullopt;
    double point = next_point() * total;
    std::size_t chosen = 0;
    for (std::size_t i = 0; i < weights.size() && point >= 0; ++i) {
      if (weights[i] * open_[i] > 0) chosen = i;
      point -= weights[i] * open_[i];
    }
    return chosen;
  }

  void end(std::size_t input) {
    ended_.emplace_back(input);
    open_[input] = 0;
    if (stop_ == MixStop::kFirst) open_.assign(open_.size(), 0);
  }

  Context context_;
  std::vector<Input> inputs_;
  MixLane& lane_;
  MixStop stop_;
  std::uint64_t key_;
  std::vector<double> open_;  // 1 for an input that may be drawn, else 0
  std::optional<Permutation> strata_;
  std::uint64_t draws_ = 0;
  List ended_;
};

Length mixed_length(const Node::Inputs& inputs, const std::vector<double>& weights, MixStop stop) {
  Length total = Length::of(0);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (weights[i] == 0) continue;
    if (stop == MixStop::kFirst && !inputs[i]->length().endless()) return {};
    total = total + inputs[i]->length();
  }
  return total;
}

/// How far any lane has drawn from the sequence that they share.
WeightHistory::Draw furthest_draw(std::span<const SavedLane> lanes, std::size_t sources) {
  WeightHistory::Draw furthest;
  for (const SavedLane& lane : lanes) {
    if (lane.dry) return {Length::kMax, Length::kMax};
    furthest = std::max(furthest, WeightHistory::decode(lane.state, sources).reached());
  }
  return furthest;
}

}  // namespace

Value MixLane::save(bool shared) const {
  WeightHistory saved = history;
  if (shared) saved.extend(weights, saved.reached());
  return saved.encode();
}

MixNode::MixNode(const Inputs& inputs, const std::vector<double>& weights, MixStop stop,
                 const std::vector<std::string>& names)
    : Node({.name = "mix",
            .relation = Relation::kSelects,
            .signature = fmt::format("mix({}{})",
                                     names.empty() ? std::to_string(inputs.size())
                                                   : fmt::to_string(fmt::join(names, " ")),
                                     stop == MixStop::kFirst ? ", first" : ""),
            .length = mixed_length(inputs, weights, stop),
            .kind = kind::Blend{},
            .commutes = kWithLanes,
            .randomness = Randomness::kOrder},
           inputs),
      weights_(weights),
      stop_(stop),
      names_(names) {}

CursorPtr MixNode::open(const Context& context) const {
  return std::make_unique<MixCursor>(context, stop_);
}

std::unique_ptr<LaneState> MixNode::load(const List& saved) const {
  return std::make_unique<MixLane>(weights_, WeightHistory::decode(saved, weights_.size()));
}

bool MixNode::adjust(const Value& old_settings, std::span<SavedLane> lanes, bool shared,
                     bool whole) const {
  const auto old = WeightHistory::decode_weights(old_settings, weights_.size());
  const bool changed = old != weights_;
  if (changed && shared && !whole) {
    throw StateError(
        "the weights of mix have changed, but this state is one rank's own, and cannot say how far "
        "the others have read the sequence that they share. Resume this epoch with the old "
        "weights. With sharding_filter() right after mix, each rank mixes for itself and they can "
        "change.");
  }
  const WeightHistory::Draw end = furthest_draw(lanes, weights_.size());
  for (SavedLane& lane : lanes) {
    WeightHistory history = WeightHistory::decode(lane.state, weights_.size());
    if (changed && shared) history.extend(old, end);
    if (changed && !shared && !lane.dry) history.retire(old);
    lane.state = history.encode();
  }
  return changed;
}

}  // namespace engine

Pipe mix(const std::vector<Pipe>& pipes, const std::vector<double>& weights, MixStop stop,
         const std::vector<std::string>& names, const std::vector<MixPhase>& schedule) {
  if (!schedule.empty()) throw std::invalid_argument("mix takes no schedule");
  if (pipes.size() != weights.size() || (!names.empty() && names.size() != pipes.size())) {
    throw std::invalid_argument(fmt::format("mix needs one weight for each pipe, got {} for {}",
                                            weights.size(), pipes.size()));
  }
  engine::total_weight(weights);
  return engine::make_operator<engine::MixNode>(
      engine::nodes_of(pipes[0], {pipes.begin() + 1, pipes.end()}), weights, stop, names);
}

}  // namespace feedline
