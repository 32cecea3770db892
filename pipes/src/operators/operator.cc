#include "operators/operator.h"

#include <deque>
#include <unordered_set>

#include "operators/integers.h"

namespace feedline::engine {
namespace {

class StreamNode final : public Node, public Streamed {
 public:
  StreamNode(Traits traits, std::vector<NodePtr> inputs,
             std::function<CursorPtr(const Context&)> open)
      : Node(std::move(traits), std::move(inputs)), open_(std::move(open)) {}

  CursorPtr open(const Context& context) const override { return open_(context); }

 private:
  std::function<CursorPtr(const Context&)> open_;
};

bool orders_at_random(const Node& node) { return node.traits().randomness == Randomness::kOrder; }

}  // namespace

std::uint64_t at_least(std::int64_t least, std::int64_t value, const char* argument) {
  if (value < least) {
    throw std::invalid_argument(
        fmt::format("{} must be at least {}, got {}", argument, least, value));
  }
  return static_cast<std::uint64_t>(value);
}

std::optional<std::int64_t> as_whole_number(const Value& answer) {
  const Value plain = unpacked(answer);
  if (plain.is(Value::Kind::kBool)) return plain.as_bool() ? 1 : 0;
  if (plain.is(Value::Kind::kInt)) return plain.as_int();
  if (!plain.is(Value::Kind::kTensor)) return std::nullopt;
  const Tensor& tensor = plain.as_tensor();
  if (tensor.size() != 1 || !is_whole(tensor.dtype())) return std::nullopt;
  std::int64_t number = 0;
  widen(tensor.contiguous(), 0, {&number, 1});
  return number;
}

Pipe make_stream(const Traits& traits, const Node::Inputs& inputs,
                 std::function<CursorPtr(const Context&)> open) {
  // The length was worked out for the first inputs, and holds only for others that are as long.
  const auto lengths_of = [](const Node::Inputs& nodes) {
    std::vector<Length> lengths;
    for (const NodePtr& node : nodes) lengths.push_back(node->length());
    return lengths;
  };
  return Pipe(Node::build(
      inputs, [=, open = std::move(open), lengths = lengths_of(inputs)](const Node::Inputs& over) {
        Traits own = traits;
        if (!own.claims_length() && lengths_of(over) != lengths) own.length = own.length.blurred();
        return std::make_shared<StreamNode>(std::move(own), over, open);
      }));
}

Traits calling(const Function& function, Traits traits) {
  traits.name = function.traits().name;
  traits.randomness = function.traits().randomness;
  traits.streams = function.traits().streams;
  if (traits.randomness == Randomness::kUser) traits.user_code = UserCode::kFunction;
  if (function.traits().interpreted) traits.cost = Cost::kInterpreted;
  return traits;
}

std::string name_with(const char* name, const Callable& function) {
  return function ? fmt::format("{}({})", name, function.get()->traits().name) : name;
}

std::vector<NodePtr> nodes_of(const Pipe& first, const std::vector<Pipe>& others) {
  std::vector<NodePtr> nodes{first.node()};
  for (const Pipe& other : others) nodes.push_back(other.node());
  return nodes;
}

const Node* find_upstream(const Node& node, const std::function<bool(const Node&)>& matches) {
  std::unordered_set<const Node*> seen;
  for (std::deque<const Node*> queue{&node}; !queue.empty(); queue.pop_front()) {
    if (matches(*queue.front())) return queue.front();
    for (const NodePtr& input : queue.front()->inputs()) {
      if (seen.insert(input.get()).second) queue.push_back(input.get());
    }
  }
  return nullptr;
}

void expect_fixed_positions(const Pipe& input, const char* user) {
  const auto reorders = [](const Node& node) {
    return node.traits().is<kind::Cycle>() && find_upstream(node, orders_at_random) != nullptr;
  };
  if (find_upstream(*input.node(), reorders) != nullptr) {
    throw std::invalid_argument(fmt::format(
        "{} refers to samples by position, so its pipe cannot cycle over a shuffle", user));
  }
  if (find_upstream(*input.node(), [](const Node& node) { return node.traits().can_change(); })) {
    throw std::invalid_argument(fmt::format(
        "{} refers to samples by position, so give it the pipe before its replay()", user));
  }
}

void expect_no_random_order(const Pipe& input, const char* user) {
  const Node* random = find_upstream(*input.node(), orders_at_random);
  if (random == nullptr) return;
  throw std::invalid_argument(fmt::format(
      "{0} chooses samples by position, which {1} changes in every epoch. Call {0} first.", user,
      random->traits().name));
}

Pipe sharded_like(const Pipe& input, const Pipe& lookup) {
  if (!input.node()->sharded()) return lookup;
  const Node* shard = find_upstream(
      *input.node(), [](const Node& node) { return node.traits().is<kind::Shard>(); });
  return lookup.sharding_filter(
      {shard != nullptr ? shard->traits().as<kind::Shard>().lanes : std::nullopt});
}

std::vector<Input> open_inputs(const Context& context) {
  std::vector<Input> inputs;
  const std::size_t count = context.plan()[context.stage()].inputs.size();
  inputs.reserve(count);
  for (std::size_t input = 0; input < count; ++input) inputs.emplace_back(context, input);
  return inputs;
}

Value save_inputs(const std::vector<Input>& inputs) {
  List marks;
  for (const Input& input : inputs) marks.push_back(input.mark().encode());
  return marks;
}

void restore_inputs(std::vector<Input>& inputs, const Value& position) {
  const List& marks = fields_of(position, inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].restore(Mark::decode(marks[i]));
}

}  // namespace feedline::engine
