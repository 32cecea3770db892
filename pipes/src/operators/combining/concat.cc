#include <algorithm>

#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class ConcatCursor final : public Cursor {
 public:
  ConcatCursor(const Context& context, std::size_t count) : context_(context), count_(count) {}

  std::optional<Sample> next() override {
    for (; index_ < count_; ++index_) {
      if (!input_) input_.emplace(context_, index_);
      if (auto sample = input_->next()) {
        sample->occurrence = derive(sample->occurrence, index_);
        return sample;
      }
      input_.reset();
    }
    return std::nullopt;
  }

  Value save() const override { return List{index_, (input_ ? input_->mark() : Mark{}).encode()}; }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2);
    index_ = count_of(fields[0]);
    if (index_ < count_) input_.emplace(context_, index_).restore(Mark::decode(fields[1]));
  }

 private:
  Context context_;
  std::size_t count_;
  std::size_t index_ = 0;
  std::optional<Input> input_;
};

/// Where each input ends, and last where all do.
std::vector<Length> running_lengths(const std::vector<NodePtr>& inputs) {
  std::vector<Length> ends;
  ends.reserve(inputs.size());
  for (const NodePtr& input : inputs) {
    ends.push_back((ends.empty() ? Length::of(0) : ends.back()) + input->length());
  }
  return ends;
}

class ConcatNode final : public Node, public Indexed, public Streamed {
 public:
  explicit ConcatNode(const std::vector<NodePtr>& inputs)
      : Node({.name = "concat",
              .relation = Relation::kSelects,
              .signature = fmt::format("concat({})", inputs.size()),
              .length = running_lengths(inputs).back(),
              .indexed = true,
              .commutes = kWithFileOrder,
              .cost = Cost::kLight},
             inputs),
        ends_(running_lengths(inputs)) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) {
      const std::size_t input = input_of(ref);
      inputs[input].push_back({ref.index - (input == 0 ? 0 : ends_[input - 1].count), ref.pass});
    }
  }

  Samples read(const TaskContext& /*context*/, const Refs& refs,
               std::span<Samples> inputs) const override {
    return interleave(inputs, refs.size(), [&](std::size_t i) { return input_of(refs[i]); });
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<ConcatCursor>(context, inputs().size());
  }

 private:
  std::size_t input_of(const Ref& ref) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(ends_, ref.index, {}, &Length::count) -
                                    ends_.begin());
  }

  std::vector<Length> ends_;
};

}  // namespace

Pipe Pipe::concat(const std::vector<Pipe>& others) const {
  // A pipe that is built up in a loop stays one stage deep.
  std::vector<NodePtr> inputs{node_};
  if (dynamic_cast<const ConcatNode*>(node_.get()) != nullptr) inputs = node_->inputs();
  for (const Pipe& other : others) inputs.push_back(other.node());
  return make_operator<ConcatNode>(inputs);
}

}  // namespace feedline
