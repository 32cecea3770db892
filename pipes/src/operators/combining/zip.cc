#include <algorithm>

#include "engine/group.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

Sample zipped(Samples& members, bool traces = true) {
  Sample sample = traces ? group(members, Lineage::Kind::kTuple) : bare_group(members);
  sample.value = Value::tuple(std::move(sample.value).take_list());
  return sample;
}

class ZipCursor final : public Cursor {
 public:
  explicit ZipCursor(const Context& context) : inputs_(open_inputs(context)) {}

  std::optional<Sample> next() override {
    Samples members;
    for (Input& input : inputs_) {
      auto sample = ended_ ? std::nullopt : input.next();
      ended_ = !sample;
      if (ended_) return std::nullopt;
      members.push_back(std::move(*sample));
    }
    Sample pair = zipped(members);
    for (const Sample& member : members) add_part(pair.makeup, member);
    return pair;
  }

  Value save() const override { return save_inputs(inputs_); }
  void restore(const Value& position) override { restore_inputs(inputs_, position); }

 private:
  std::vector<Input> inputs_;
  bool ended_ = false;
};

Length shortest(const std::vector<NodePtr>& inputs) {
  Length length = Length::forever();
  for (const NodePtr& input : inputs) length = shorter(length, input->length());
  return length;
}

class ZipNode final : public Node, public Indexed, public Streamed {
 public:
  explicit ZipNode(const std::vector<NodePtr>& inputs)
      : Node({.name = "zip",
              .relation = Relation::kPairs,
              .signature = fmt::format("zip({})", inputs.size()),
              .length = shortest(inputs),
              .indexed = true,
              .cost = Cost::kLight},
             inputs) {
    if (sharded() && !traits().indexed) {
      throw std::invalid_argument(
          "zip of sharded streams would pair samples differently on every world size. Call "
          "sharding_filter() once, after zip.");
    }
  }

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    std::ranges::fill(inputs, refs);
  }

  Samples read(const TaskContext& context, const Refs& refs,
               std::span<Samples> inputs) const override {
    Samples samples;
    Samples members(inputs.size());
    for (std::size_t i = 0; i < refs.size(); ++i) {
      for (std::size_t k = 0; k < inputs.size(); ++k) members[k] = std::move(inputs[k][i]);
      samples.push_back(zipped(members, context.traces()));
    }
    return samples;
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<ZipCursor>(context);
  }
};

}  // namespace

Pipe Pipe::zip(const std::vector<Pipe>& others) const {
  return make_operator<ZipNode>(nodes_of(*this, others));
}

}  // namespace feedline
