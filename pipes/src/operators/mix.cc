#include <fmt/format.h>

#include "feedline/core/internal/permutation.h"
#include "operators/operator.h"
#include "operators/weights.h"

namespace feedline {
namespace {

using namespace engine;

/// Draw n depends on n, on the weights and on which inputs have ended, so a position is a count and
/// the inputs'.
class MixCursor final : public Cursor {
 public:
  MixCursor(const Context& context, MixStop stop)
      : context_(context),
        inputs_(open_inputs(context)),
        weights_((*context.run().plan)[context.stage()].traits().weights),
        history_(context.run().histories[{context.owner(), context.stage()}]),
        drawn_(context.run().drawn[context.stage()]),
        stop_(stop),
        key_(derive(context.key(), context.lane.index)),
        open_(inputs_.size(), 1) {
    drawn_.resize(inputs_.size());
  }

  std::optional<Sample> next() override {
    while (const auto chosen = draw()) {
      if (auto sample = inputs_[*chosen].next()) {
        sample->occurrence = derive(sample->occurrence, *chosen);
        drawn_[*chosen] += context_.counts_draws() ? 1 : 0;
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
    history_.forget_before({context_.round, draws_});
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
    const auto* old = history_.at({context_.round, draws_}, context_.run().replays > 0);
    const std::vector<double>& weights = old != nullptr ? *old : weights_;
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
  const std::vector<double>& weights_;
  WeightHistory& history_;
  std::vector<std::uint64_t>& drawn_;
  MixStop stop_;
  std::uint64_t key_;
  std::vector<double> open_;  // 1 for an input that may be drawn, else 0
  std::optional<Permutation> strata_;
  std::uint64_t draws_ = 0;
  List ended_;
};

Length mixed_length(const std::vector<Pipe>& pipes, const std::vector<double>& weights,
                    MixStop stop) {
  Length total = Length::of(0);
  for (std::size_t i = 0; i < pipes.size(); ++i) {
    if (weights[i] == 0) continue;
    if (stop == MixStop::kFirst && !pipes[i].node()->length().endless()) return {};
    total = total + pipes[i].node()->length();
  }
  return total;
}

}  // namespace

Pipe mix(const std::vector<Pipe>& pipes, const std::vector<double>& weights, MixStop stop,
         const std::vector<std::string>& names) {
  if (pipes.size() != weights.size() || (!names.empty() && names.size() != pipes.size())) {
    throw std::invalid_argument(fmt::format("mix needs one weight for each pipe, got {} for {}",
                                            weights.size(), pipes.size()));
  }
  total_weight(weights);
  const std::string sources =
      names.empty() ? std::to_string(pipes.size()) : fmt::format("{}", fmt::join(names, " "));
  return make_stream(
      {.name = "mix",
       .signature = fmt::format("mix({}{})", sources, stop == MixStop::kFirst ? ", first" : ""),
       .length = mixed_length(pipes, weights, stop),
       .randomness = Randomness::kOrder,
       .weights = weights,
       .source_names = names,
       .passes_lanes = true,
       .shards_inputs = true},
      nodes_of(pipes[0], {pipes.begin() + 1, pipes.end()}),
      [stop](const Context& context) { return std::make_unique<MixCursor>(context, stop); });
}

}  // namespace feedline
