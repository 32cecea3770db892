#include "feedline/pipes/internal/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <unordered_map>

#include "feedline/pipes/internal/task_context.h"

namespace feedline {

Node::Node(engine::Traits traits, Inputs inputs)
    : traits_(std::move(traits)), inputs_(std::move(inputs)) {
  using engine::kind::Lookup;
  const bool after_shard_point =
      !traits_.is<Lookup>() && std::ranges::any_of(inputs_, &Node::sharded);
  const auto fits = [](const NodePtr& input) {
    return input->sharded() || !input->traits().as<Lookup>().version.empty();
  };
  if (after_shard_point && !std::ranges::all_of(inputs_, fits)) {
    throw std::invalid_argument(
        fmt::format("{} cannot combine sharded with unsharded pipes. Call sharding_filter() once, "
                    "after {}.",
                    traits_.name, traits_.name));
  }
  sharded_ = after_shard_point || traits_.is<engine::kind::Shard>() || traits_.own_share();
  for (const NodePtr& input : inputs_) traits_.indexed &= input->traits().indexed;
}

NodePtr Node::build(const Inputs& inputs, Builder builder) {
  std::shared_ptr<Node> node = builder(inputs);
  node->builder_ = std::move(builder);
  return node;
}

namespace engine {
namespace {

Traits as_indexed(Traits traits, const std::vector<std::uint64_t>& counts) {
  traits.length = Length::of(std::reduce(counts.begin(), counts.end()));
  traits.indexed = true;
  return traits;
}

/// `node`, built again as far as `replacement` gives another node for one before it.
template <class F>
NodePtr renew(const NodePtr& node, std::unordered_map<const Node*, NodePtr>& renewed,
              const F& replacement) {
  if (const auto known = renewed.find(node.get()); known != renewed.end()) return known->second;
  Node::Inputs inputs = node->inputs();
  for (NodePtr& input : inputs) input = renew(input, renewed, replacement);
  NodePtr result = inputs != node->inputs() ? node->over(inputs) : replacement(*node);
  return renewed[node.get()] = result ? result : node;
}

}  // namespace

NodePtr up_to_date(const NodePtr& node) {
  std::unordered_map<const Node*, NodePtr> renewed;
  return renew(node, renewed, [](const Node& old) {
    const Traits& traits = old.traits();
    const bool changed = traits.can_change() && traits.as<kind::Changing>().has_changed();
    return changed ? old.over(old.inputs()) : nullptr;
  });
}

NodePtr as_first_released(const NodePtr& node) {
  std::unordered_map<const Node*, NodePtr> renewed;
  return renew(node, renewed, [](const Node& now) {
    const auto* revised = dynamic_cast<const Revised*>(&now);
    return revised != nullptr ? revised->as_first_released() : nullptr;
  });
}

IndexedSource::IndexedSource(Traits traits, const std::vector<std::uint64_t>& counts)
    : Node(as_indexed(std::move(traits), counts)), starts_(counts.size()) {
  std::exclusive_scan(counts.begin(), counts.end(), starts_.begin(), std::uint64_t{0});
}

Origin IndexedSource::origin_of(StageId stage, std::uint64_t index) const {
  const auto start = std::ranges::upper_bound(starts_, index) - 1;
  return {stage, static_cast<std::uint32_t>(start - starts_.begin()), index - *start};
}

Samples IndexedSource::read(const TaskContext& context, const Refs& refs,
                            std::span<Samples> /*inputs*/) const {
  Samples samples(refs.size());
  const StageId stage = context.stage();
  auto sample = samples.begin();
  for (const Ref& ref : refs) (sample++)->origin = {stage, 0, ref.index};
  for (std::size_t i = 0; starts_.size() > 1 && i < samples.size(); ++i) {
    samples[i].origin = origin_of(stage, refs[i].index);
  }
  fill(context, refs, samples);
  return samples;
}

}  // namespace engine
}  // namespace feedline
