#include <fmt/core.h>

#include "feedline/core/internal/permutation.h"
#include "operators/mix/mix.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

/// Draw n depends on n, on the weights and on which inputs have ended, so a position is a count and
/// the inputs'.
class MixCursor final : public Cursor {
 public:
  MixCursor(const Context& context, MixStop stop)
      : context_(context),
        lane_(Eras::of<MixLane>(context)),
        stop_(stop),
        key_(derive(context.key(), context.lane.index)),
        slots_(lane_.inputs.size()),
        open_(slots_.size(), 1) {
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      if (lane_.inputs[slot]) slots_[slot].input.emplace(context, *lane_.inputs[slot]);
    }
    if (ledger_root(context.plan()) == context.stage()) {
      // A position of version 1 has no counts, so they begin with the first draw that is new.
      if (context.run().version > 1) counts_.resize(slots_.size());
      will_count_ = counts_.empty();
    }
    if (const Value* start = lane_.notes.find(MixLane::kStart)) restore(*start);
  }

  std::optional<Sample> next() override {
    if (std::exchange(ends_unchecked_, false)) check_ends();
    if (will_count_ && context_.run().rereads == 0) {
      will_count_ = false;
      counts_.resize(slots_.size());
    }
    while (const auto slot = draw()) {
      if (auto sample = take(*slot)) {
        sample->occurrence = derive(sample->occurrence, *slot);
        lane_.drawn[*lane_.inputs[*slot]] += context_.counts_draws() ? 1 : 0;
        return sample;
      }
      end(*slot);
    }
    return std::nullopt;
  }

  Value save() const override {
    MixPosition position{draws_, ended_, {}, counts_};
    for (const Slot& slot : slots_) {
      position.marks.push_back(slot.input ? slot.input->mark().encode() : slot.parked);
    }
    return position.encode();
  }

  void restore(const Value& encoded) override {
    MixPosition position = MixPosition::decode(encoded);
    const auto expect = [](bool holds) {
      if (!holds) throw StateError("the position of mix is damaged");
    };
    expect(!std::exchange(restored_, true) && position.marks.size() <= slots_.size() &&
           position.ended.size() <= position.draws);
    draws_ = position.draws;
    ends_unchecked_ = true;
    for (const Value& slot : position.ended) {
      expect(count_of(slot) < slots_.size());
      end(count_of(slot));
    }
    for (std::size_t slot = 0; slot < position.marks.size(); ++slot) {
      slots_[slot].parked = position.marks[slot];
      if (slots_[slot].input) slots_[slot].input->restore(Mark::decode(position.marks[slot]));
    }
    counts_ = std::move(position.counts);
    if (!counts_.empty()) counts_.resize(slots_.size());
    will_count_ &= counts_.empty();
    lane_.forget_before(context_, draws_);
  }

 private:
  struct Slot {
    /// None if the source has been removed. It then keeps its mark for when it comes back.
    std::optional<Input> input{};
    Value parked{};
  };

  /// Each run of this many draws takes one point from each of as many equal parts of [0, 1), in a
  /// random order. Every source thus gets its share of the run to within two samples.
  static constexpr std::uint64_t kStrata = 1024;

  double next_point() {
    if (!strata_ || draws_ % kStrata == 0)
      strata_.emplace(kStrata, derive(~key_, draws_ / kStrata));
    const auto stratum = static_cast<double>((*strata_)(draws_ % kStrata));
    return (stratum + Rng(derive(key_, draws_++)).uniform()) / kStrata;
  }

  const std::vector<double>& weights_in(const Mixture& mixture) const {
    return mixture.weights_at(occurrence_in(context_.lane, draws_ - ended_.size()));
  }

  const std::vector<double>& old_weights(const Value& settings) {
    if (settings != old_settings_) {
      old_ = Mixture::decode(settings);
      for (MixPhase& phase : old_.phases) phase.weights.resize(slots_.size());
      old_settings_ = settings;
    }
    return weights_in(old_);
  }

  double total_of(const std::vector<double>& weights) const {
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) total += weights[i] * open_[i];
    return total;
  }

  std::optional<std::size_t> draw() {
    const Value* old = lane_.at(context_, draws_);
    const std::vector<double>& weights = old ? old_weights(*old) : weights_in(lane_.mixture);
    const double total = total_of(weights);
    if (total == 0) {
      if (old != nullptr && total_of(weights_in(lane_.mixture)) > 0) refuse_late_source();
      return std::nullopt;
    }
    double point = next_point() * total;
    std::size_t chosen = 0;
    for (std::size_t i = 0; i < weights.size() && point >= 0; ++i) {
      if (weights[i] * open_[i] > 0) chosen = i;
      point -= weights[i] * open_[i];
    }
    return chosen;
  }

  std::optional<Sample> take(std::size_t slot) {
    std::optional<Input>& input = slots_[slot].input;
    if (!input) refuse_removal(slot);
    if (counts_.empty()) return input->next();

    std::uint64_t& count = counts_[slot];
    const Ledger& delivered = lane_.delivered;
    std::optional<Rereading> rereading;
    if (count < delivered.end(slot)) {
      rereading.emplace(context_.run(), true, true);
      std::uint64_t passed = 0;
      while (delivered.has(slot, count + passed)) ++passed;
      if (passed > 0 && input->skip(passed) < passed)
        refuse_reread(context_.run(), context_.stage());
      count += passed;
      if (count >= delivered.end(slot)) rereading.reset();
    }
    auto sample = input->next();
    if (!sample) return sample;
    sample->receipt = ticket_for(slot, count, delivered.used(slot, count));
    ++count;
    return sample;
  }

  /// A mix inside a source that had ended may have gained a source since. Reading the end again
  /// makes that mix say so, where its new samples would otherwise never be asked for.
  void check_ends() {
    const auto is_mix = [](const Node& node) { return node.traits().is<kind::Blend>(); };
    const Node::Inputs& sources = context_.plan()[context_.stage()].node->inputs();
    const Rereading rereading(context_.run());
    for (const Value& ended : ended_) {
      const std::size_t slot = count_of(ended);
      const std::optional<std::size_t> input = lane_.inputs[slot];
      if (input && find_upstream(*sources[*input], is_mix) != nullptr) slots_[slot].input->next();
    }
  }

  void end(std::size_t slot) {
    ended_.emplace_back(slot);
    open_[slot] = 0;
    if (stop_ == MixStop::kFirst && slots_[slot].input) open_.assign(open_.size(), 0);
  }

  [[noreturn]] void refuse_removal(std::size_t slot) const {
    throw StateError(fmt::format(
        "source '{}' was removed, but the stages after mix have to read some of its samples again "
        "to find their place in the other sources. Keep it in the mix with a weight of 0 until "
        "those stages hold none of its samples, and remove it from a later checkpoint.",
        lane_.mixture.names[slot]));
  }

  [[noreturn]] static void refuse_late_source() {
    throw StateError(
        "mix had come to its end when the state was saved, and the stages after it cannot start "
        "again for a source that is new or had no weight. Finish this epoch with the pipe as it "
        "was, or start the next with set_epoch().");
  }

  Context context_;
  MixLane& lane_;
  MixStop stop_;
  std::uint64_t key_;
  std::vector<Slot> slots_;
  std::vector<double> open_;  // 1 for a slot that may be drawn, else 0
  std::optional<Permutation> strata_;
  std::uint64_t draws_ = 0;
  List ended_;
  bool restored_ = false;
  bool ends_unchecked_ = false;
  /// How many samples each slot has given. Empty unless they get tickets.
  std::vector<std::uint64_t> counts_;
  bool will_count_ = false;
  Value old_settings_;
  Mixture old_;
};

}  // namespace

MixPosition MixPosition::decode(const Value& position) {
  const List& fields = fields_of(position, 3, 1);
  return {count_of(fields[0]), fields[1].as_list(), fields[2].as_list(), counts_in(position)};
}

Value MixPosition::encode() const {
  List fields{draws, ended, marks};
  if (!counts.empty()) fields.push_back(encode_counts(counts));
  return fields;
}

CursorPtr open_mix(const Context& context, MixStop stop) {
  return std::make_unique<MixCursor>(context, stop);
}

}  // namespace feedline::engine
