#include "operators/spreading_cursor.h"

namespace feedline {
namespace {

using namespace engine;

class RepeatNode final : public Node, public Selecting, public Streamed {
 public:
  RepeatNode(const NodePtr& input, std::uint64_t times)
      : Node({.name = "repeat",
              .relation = Relation::kSelects,
              .signature = fmt::format("repeat({})", times),
              .length = input->length().times(times),
              .indexed = true,
              .commutes = kWithFileOrder,
              .cost = Cost::kLight},
             {input}),
        times_(times) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) inputs[0].push_back({ref.index / times_, ref.pass});
  }

  CursorPtr open(const Context& context) const override {
    const auto spread = [times = times_](const Spread& sample) {
      return std::vector(times, sample);
    };
    return open_spreading(context, spread, true);
  }

 private:
  std::uint64_t times_;
};

}  // namespace

Pipe Pipe::repeat(std::int64_t times) const {
  return make_operator<RepeatNode>({node_}, at_least(1, times, "times"));
}

}  // namespace feedline
