// The replay operator: a stage that draws from the buffer, and one that weaves those samples in.

#include <cmath>

#include "feedline/core/internal/digest.h"
#include "feedline/core/internal/permutation.h"
#include "operators/operator.h"
#include "operators/replay/contents.h"

namespace feedline {
namespace {

using namespace engine;

/// Which positions hold old samples: `old` of every `period`, evenly spaced.
struct Rhythm {
  /// The simplest fraction for `ratio`, so that 0.1 gives exactly one in ten for good.
  static Rhythm of(double ratio) {
    constexpr double kLongest = 1 << 30;
    Rhythm before{1, 0};
    Rhythm best;
    for (double rest = ratio; rest > 0 && static_cast<double>(best.period) / rest < kLongest;) {
      const double whole = std::floor(1 / rest);
      const auto times = static_cast<std::uint64_t>(whole);
      before =
          std::exchange(best, {times * best.old + before.old, times * best.period + before.period});
      rest = 1 / rest - whole;
    }
    return best;
  }

  std::uint64_t old_before(std::uint64_t position) const {
    return position / period * old + position % period * old / period;
  }
  bool is_old(std::uint64_t position) const {
    return old_before(position + 1) > old_before(position);
  }

  /// The whole length, which ends just before one more new sample would be due.
  Length around(Length fresh) const {
    if (!fresh.known()) return fresh;
    const std::uint64_t gaps = period - old;
    return Length::of(fresh.count / gaps).times(period) +
           Length::of(fresh.count % gaps * period / gaps);
  }

  std::uint64_t old = 0;
  std::uint64_t period = 1;
};

/// Goes through the buffer in a new order each time, without end.
class RecallNode final : public Node, public Indexed {
 public:
  /// The pipes, and the references with their tasks renumbered to count only those.
  RecallNode(std::string digest, std::vector<NodePtr> pipes,
             std::vector<BufferContents::Reference> kept)
      : Node({.name = "ReplayBuffer",
              .relation = Relation::kSelects,
              .length = Length::forever(),
              .indexed = true,
              .kind = kind::Lookup{std::move(digest)},
              .randomness = Randomness::kOrder,
              .cost = Cost::kLight},
             std::move(pipes)),
        kept_(std::move(kept)) {}

  void route(const TaskContext& context, const Refs& refs, std::span<Refs> inputs) const override {
    const std::vector<BufferContents::Reference> chosen = choose(context, refs);
    for (std::size_t i = 0; i < refs.size(); ++i) {
      // Each use is a pass of its own, and so is augmented afresh.
      inputs[chosen[i].task].push_back({chosen[i].index, derive(refs[i].pass, refs[i].index)});
    }
  }

  Samples read(const TaskContext& context, const Refs& refs,
               std::span<Samples> inputs) const override {
    const std::vector<BufferContents::Reference> chosen = choose(context, refs);
    return interleave(inputs, refs.size(), [&](std::size_t i) { return chosen[i].task; });
  }

 private:
  std::vector<BufferContents::Reference> choose(const TaskContext& context,
                                                const Refs& refs) const {
    std::vector<BufferContents::Reference> chosen;
    chosen.reserve(refs.size());
    std::optional<std::pair<std::uint64_t, Permutation>> order;
    for (const Ref& ref : refs) {
      const std::uint64_t key = derive(context.key(ref.pass), ref.index / kept_.size());
      if (!order || order->first != key) order.emplace(key, Permutation(kept_.size(), key));
      chosen.push_back(kept_[order->second(ref.index % kept_.size())]);
    }
    return chosen;
  }

  std::vector<BufferContents::Reference> kept_;
};

/// Null for an empty buffer.
NodePtr recall(const BufferContents& contents) {
  std::vector<BufferContents::Reference> kept = contents.references();
  if (kept.empty()) return nullptr;
  const std::vector<std::uint64_t> counts = contents.counts();
  std::vector<NodePtr> pipes;
  std::vector<std::uint64_t> inputs(counts.size());
  Digest digest;
  for (std::size_t task = 0; task < counts.size(); ++task) {
    if (counts[task] == 0) continue;
    if (!contents.tasks[task].pipe) {
      throw StateError(
          "the replay buffer was restored without its pipes, so it cannot read its samples. Pass "
          "the pipes of its updates to load_state_dict(state, pipes).");
    }
    inputs[task] = pipes.size();
    pipes.push_back(contents.tasks[task].pipe);
    digest.add_text(contents.tasks[task].fingerprint);
  }
  for (BufferContents::Reference& reference : kept) {
    digest.add_number(reference.task).add_number(reference.index);
    reference.task = inputs[reference.task];
  }
  return std::make_shared<RecallNode>(digest.hex(), std::move(pipes), std::move(kept));
}

class ReplayCursor final : public Cursor {
 public:
  ReplayCursor(const Context& context, Rhythm rhythm)
      : inputs_(open_inputs(context)), rhythm_(rhythm), count_(context.lane.index) {}

  std::optional<Sample> next() override {
    const std::size_t input = rhythm_.is_old(count_) ? 1 : 0;
    auto sample = inputs_[input].next();
    if (!sample) return std::nullopt;
    ++count_;
    sample->occurrence = derive(sample->occurrence, input);
    return sample;
  }

  Value save() const override { return List{count_, save_inputs(inputs_)}; }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2);
    count_ = count_of(fields[0]);
    restore_inputs(inputs_, fields[1]);
  }

 private:
  std::vector<Input> inputs_;
  Rhythm rhythm_;
  /// Each lane starts one further on, or all would give their old samples in the same step.
  std::uint64_t count_;
};

class ReplayNode final : public Node, public Indexed, public Streamed {
 public:
  ReplayNode(const Inputs& inputs, double ratio, Rhythm rhythm, std::function<bool()> has_changed)
      : Node({.name = "replay",
              .relation = Relation::kSelects,
              .signature = fmt::format("replay({})", ratio),

              // Each lane of a stream rounds for itself.
              .length = inputs[0]->traits().indexed ? rhythm.around(inputs[0]->length())
                                                    : inputs[0]->length().blurred(),
              .indexed = true,
              .kind = kind::Changing{std::move(has_changed)},
              .commutes = kWithLanes,
              .randomness = Randomness::kOrder,
              .cost = Cost::kLight},
             inputs),
        rhythm_(rhythm) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) {
      const std::uint64_t old = rhythm_.old_before(ref.index);
      const bool is_old = rhythm_.is_old(ref.index);
      inputs[is_old ? 1 : 0].push_back({is_old ? old : ref.index - old, ref.pass});
    }
  }

  Samples read(const TaskContext& /*context*/, const Refs& refs,
               std::span<Samples> inputs) const override {
    return interleave(inputs, refs.size(),
                      [&](std::size_t i) { return rhythm_.is_old(refs[i].index) ? 1U : 0U; });
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<ReplayCursor>(context, rhythm_);
  }

 private:
  Rhythm rhythm_;
};

}  // namespace

Pipe Pipe::replay(const ReplayBuffer& buffer, double ratio) const {
  constexpr double kLargest = 1 - 1e-6;
  if (!(ratio >= 0 && ratio <= kLargest)) {
    throw std::invalid_argument(fmt::format(
        "ratio is the share of old samples, so it must be at least 0 and below 1, got {}", ratio));
  }
  return Pipe(Node::build({node_}, [buffer, ratio](const Node::Inputs& over) {
    const std::shared_ptr<const BufferContents> contents = buffer.snapshot();
    Node::Inputs inputs{over[0]};
    if (NodePtr old = ratio > 0 ? recall(*contents) : nullptr) inputs.push_back(std::move(old));
    return std::make_shared<ReplayNode>(
        inputs, ratio, inputs.size() > 1 ? Rhythm::of(ratio) : Rhythm{},
        [buffer, contents] { return buffer.snapshot() != contents; });
  }));
}

}  // namespace feedline
