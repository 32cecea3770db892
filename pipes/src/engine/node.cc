#include "feedline/pipes/internal/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/cursor.h"
#include "feedline/pipes/internal/work.h"

namespace feedline {
namespace engine {
namespace {

[[noreturn]] void too_long() {
  throw std::invalid_argument("the pipe would have more than 2**63 - 1 elements");
}

}  // namespace

Length Length::of(std::uint64_t count) {
  if (count > kMax) too_long();
  return {Kind::kKnown, count};
}

Length Length::times(std::uint64_t factor) const {
  if (factor == 0) return of(0);
  if (!known()) return *this;
  if (count > kMax / factor) too_long();
  return of(count * factor);
}

Length operator+(Length a, Length b) {
  if (a.endless() || b.endless()) return Length::forever();
  return a.known() && b.known() ? Length::of(a.count + b.count) : Length{};
}

Length shorter(Length a, Length b) {
  if (a.endless()) return b;
  if (b.endless()) return a;
  return a.known() && b.known() ? Length::of(std::min(a.count, b.count)) : Length{};
}

namespace {

Traits as_indexed(Traits traits, std::uint64_t size) {
  traits.length = Length::of(size);
  traits.indexed = true;
  return traits;
}

NodePtr renew(const NodePtr& node, std::unordered_map<const Node*, NodePtr>& renewed) {
  if (!node->follows_buffer()) return node;
  if (const auto known = renewed.find(node.get()); known != renewed.end()) return known->second;
  std::vector<NodePtr> inputs;
  inputs.reserve(node->inputs().size());
  for (const NodePtr& input : node->inputs()) inputs.push_back(renew(input, renewed));
  NodePtr result = inputs != node->inputs() || node->outdated() ? node->remake(inputs) : node;
  if (!result) {
    throw Error(fmt::format(
        "the replay buffer has changed, and {} cannot follow that. Build the pipe again, and give "
        "it to the loader's set_pipe().",
        node->traits().name));
  }
  return renewed[node.get()] = result;
}

}  // namespace

NodePtr up_to_date(const NodePtr& node) {
  std::unordered_map<const Node*, NodePtr> renewed;
  return renew(node, renewed);
}

IndexedSource::IndexedSource(Traits traits, std::uint64_t size)
    : Node(as_indexed(std::move(traits), size)) {}

Samples IndexedSource::read(const Work& work, const Refs& refs,
                            std::span<Samples> /*inputs*/) const {
  Samples samples(refs.size());
  for (std::size_t i = 0; i < refs.size(); ++i) {
    samples[i].origin = {.source = work.stage(), .record = refs[i].index};
  }
  work.each(samples, {}, [&](Sample& sample, std::size_t i) { sample.value = at(refs[i].index); });
  return samples;
}

}  // namespace engine

Node::Node(engine::Traits traits, std::vector<NodePtr> inputs)
    : traits_(std::move(traits)), inputs_(std::move(inputs)) {
  const auto unpinned =
      std::span(inputs_).first(std::min(inputs_.size(), traits_.first_pinned_input));
  const bool after_shard_point = std::ranges::any_of(unpinned, &Node::sharded);
  const auto fits = [](const NodePtr& input) {
    return input->sharded() || !input->traits().recalls.empty();
  };
  if (after_shard_point && !std::ranges::all_of(unpinned, fits)) {
    throw std::invalid_argument(
        fmt::format("{} cannot combine sharded with unsharded pipes. Call sharding_filter() once, "
                    "after {}.",
                    traits_.name, traits_.name));
  }
  sharded_ = after_shard_point || traits_.role == engine::Role::kShard || traits_.own_share;
  follows_buffer_ = std::ranges::any_of(inputs_, &Node::follows_buffer);
  traits_.indexed = traits_.indexed && std::ranges::all_of(inputs_, [](const NodePtr& input) {
                      return input->traits().indexed;
                    });
}

void Node::route(const engine::Work& /*work*/, const Refs& refs, std::span<Refs> inputs) const {
  std::ranges::fill(inputs, refs);
}

Node::Samples Node::read(const engine::Work& work, const Refs& /*refs*/,
                         std::span<Samples> inputs) const {
  process(work, inputs[0]);
  return std::move(inputs[0]);
}

void Node::process(const engine::Work& /*work*/, Samples& /*samples*/) const {}

std::unique_ptr<Generator> Node::expand(Value /*input*/, Call& /*call*/) const {
  throw std::logic_error(traits_.name + " does not expand samples");
}

std::unique_ptr<engine::Cursor> Node::open(const engine::Context& /*context*/) const {
  throw std::logic_error(traits_.name + " cannot be read as a stream");
}

std::string Node::describe(const engine::Origin& origin, const Column& /*column*/) const {
  return fmt::format("sample {} of {}", origin.record, traits_.name);
}

NodePtr Node::remake(const std::vector<NodePtr>& /*inputs*/) const { return nullptr; }

NodePtr Node::fuse(const Node& /*previous*/) const { return nullptr; }

}  // namespace feedline
