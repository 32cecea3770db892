#include "operators/counting_cursor.h"

namespace feedline {
namespace {

using namespace engine;

void number(Sample& sample, std::int64_t start, std::uint64_t position) {
  List pair(2);
  pair[0] = static_cast<std::uint64_t>(start) + position;
  pair[1] = std::move(sample.value);
  sample.value = Value::tuple(std::move(pair));
}

class EnumerateCursor final : public CountingCursor {
 public:
  EnumerateCursor(const Context& context, std::int64_t start)
      : CountingCursor(context), start_(start) {}

  std::optional<Sample> next() override {
    auto sample = input.next();
    if (sample) number(*sample, start_, count++);
    return sample;
  }

 private:
  std::int64_t start_;
};

class EnumerateNode final : public Node, public Indexed, public Streamed {
 public:
  EnumerateNode(const NodePtr& input, std::int64_t start)
      : Node({.name = "enumerate",
              .relation = Relation::kTransforms,
              .length = input->length(),
              .indexed = true,
              .cost = Cost::kLight},
             {input}),
        start_(start) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    inputs[0] = refs;
  }

  Samples read(const TaskContext& /*context*/, const Refs& refs,
               std::span<Samples> inputs) const override {
    for (std::size_t i = 0; i < refs.size(); ++i) number(inputs[0][i], start_, refs[i].index);
    return std::move(inputs[0]);
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<EnumerateCursor>(context, start_);
  }

 private:
  std::int64_t start_;
};

}  // namespace

Pipe Pipe::enumerate(std::int64_t starting_index) const {
  return make_operator<EnumerateNode>({node_}, starting_index);
}

}  // namespace feedline
