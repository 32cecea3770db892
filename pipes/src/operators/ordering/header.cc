#include "operators/counting_cursor.h"

namespace feedline {
namespace {

using namespace engine;

class HeaderCursor final : public CountingCursor {
 public:
  HeaderCursor(const Context& context, std::uint64_t limit)
      : CountingCursor(context), limit_(limit) {}

  std::optional<Sample> next() override {
    auto sample = count < limit_ ? input.next() : std::nullopt;
    if (sample) ++count;
    return sample;
  }

 private:
  std::uint64_t limit_;
};

/// A user's operator may end an endless input.
Length length_within(const Node& input, std::uint64_t limit) {
  const auto is_users = [](const Node& node) {
    return node.traits().runs_reader() && !node.inputs().empty();
  };
  if (input.length().endless() && find_upstream(input, is_users) != nullptr) return {};
  return shorter(input.length(), Length::of(limit));
}

class HeaderNode final : public Node, public Selecting, public Streamed {
 public:
  HeaderNode(const NodePtr& input, std::uint64_t limit)
      : Node({.name = "header",
              .relation = Relation::kSelects,
              .signature = fmt::format("header({})", limit),
              .length = length_within(*input, limit),
              .length_by_lane = true,
              .indexed = true,
              .cost = Cost::kLight},
             {input}),
        limit_(limit) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    inputs[0] = refs;
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<HeaderCursor>(context, limit_);
  }

 private:
  std::uint64_t limit_;
};

}  // namespace

Pipe Pipe::header(std::int64_t limit) const {
  return make_operator<HeaderNode>({node_}, at_least(0, limit, "limit"));
}

}  // namespace feedline
