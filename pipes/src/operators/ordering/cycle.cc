#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// The first pass is the pipe as it is. `depth` tells nested cycles apart.
std::uint64_t pass_within(std::uint64_t outer, std::uint64_t depth, std::uint64_t number) {
  return number == 0 ? outer : derive(derive(outer, depth), number);
}

class CycleCursor final : public Cursor {
 public:
  CycleCursor(const Context& context, std::optional<std::uint64_t> count, std::uint64_t depth)
      : context_(context), count_(count), depth_(depth) {}

  std::optional<Sample> next() override {
    for (int empty = 0; count_ ? number_ < *count_ : empty <= kPatience; ++empty, ++number_) {
      context_.run().cancellation->check();
      if (!input_) open();
      if (auto sample = input_->next()) {
        sample->occurrence = pass_within(sample->occurrence, depth_, number_);
        return sample;
      }
      input_.reset();
    }
    count_ = number_;
    return std::nullopt;
  }

  Value save() const override { return List{number_, (input_ ? input_->mark() : Mark{}).encode()}; }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2);
    number_ = count_of(fields[0]);
    open();
    input_->restore(Mark::decode(fields[1]));
  }

 private:
  /// How many empty passes in a row end an endless cycle. One may be empty by chance: a filter may
  /// be random, and a lane may be dealt only empty files.
  static constexpr int kPatience = 256;

  void open() {
    Context pass = context_;
    pass.pass = pass_within(context_.pass, depth_, number_);
    pass.round = ((context_.round << 31U) + number_) & Length::kMax;
    if (pass.file_order) pass.file_order = pass_within(*pass.file_order, depth_, number_);
    input_.emplace(pass);
  }

  Context context_;
  std::optional<std::uint64_t> count_;
  std::uint64_t depth_;
  std::uint64_t number_ = 0;
  std::optional<Input> input_;
};

Length cycled(Length once, std::optional<std::uint64_t> count) {
  if (count) return once.times(*count);
  return once.known() && once.count == 0 ? once : Length::forever();
}

class CycleNode final : public Node, public Selecting, public Streamed {
 public:
  CycleNode(const NodePtr& input, std::optional<std::uint64_t> count)
      : Node({.name = "cycle",
              .relation = Relation::kSelects,
              .signature = count ? fmt::format("cycle({})", *count) : "cycle",
              .length = cycled(input->length(), count),
              .indexed = true,
              .kind = kind::Cycle{count},
              .commutes = kWithLanes,
              .cost = Cost::kLight},
             {input}),
        count_(count) {
    find_upstream(*input, [&](const Node& node) {
      if (node.traits().is<kind::Cycle>()) ++depth_;
      return false;
    });
  }

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    const std::uint64_t size = this->inputs()[0]->length().count;
    for (const Ref& ref : refs) {
      inputs[0].push_back({ref.index % size, pass_within(ref.pass, depth_, ref.index / size)});
    }
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<CycleCursor>(context, count_, depth_);
  }

 private:
  std::optional<std::uint64_t> count_;
  std::uint64_t depth_ = 0;
};

}  // namespace

Pipe Pipe::cycle(std::optional<std::int64_t> count) const {
  return make_operator<CycleNode>(
      {node_}, count ? std::optional(at_least(0, *count, "count")) : std::nullopt);
}

}  // namespace feedline
