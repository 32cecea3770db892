#include "engine/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <unordered_map>

namespace feedline::engine {
namespace {

void merge(const LoaderSettings& from, LoaderSettings& into) {
  if (from.lanes && into.lanes && *from.lanes != *into.lanes) {
    throw std::invalid_argument(fmt::format("the pipe's shard points ask for {} and for {} lanes",
                                            *into.lanes, *from.lanes));
  }
  if (from.lanes) into.lanes = from.lanes;
  if (from.prefetch) into.prefetch = from.prefetch;
  if (from.peer_timeout) into.peer_timeout = from.peer_timeout;
  into.pin_memory |= from.pin_memory;
  into.fullsync |= from.fullsync;
}

class Planner {
 public:
  Planner(const PlanOptions& options, LoaderSettings& settings)
      : options_(options), settings_(settings) {}

  std::vector<Stage> plan(const NodePtr& root) && {
    count_uses(*root);
    Scope whole;
    add(root, whole);
    trace_back();
    for (const Stage& stage : stages_) {
      if (const auto* fusing = stage.find<Fusing>())
        fusing->check_apart(*stages_[stage.inputs[0]].node);
    }
    for (std::size_t id = 0; id < std::min(stages_.size(), options_.first_streams.size()); ++id) {
      stages_[id].first_stream = options_.first_streams[id];
    }
    return std::move(stages_);
  }

 private:
  /// The whole pipe, or an input of a lookup, whose order must be what it would be on its own.
  struct Scope {
    bool fixed_order = false;
    bool versioned = false;
    std::uint32_t order_streams = 0;
    std::unordered_map<const Node*, StageId> ids{};
  };

  void count_uses(const Node& node) {
    if (uses_[&node]++ > 0) return;
    for (const NodePtr& input : node.inputs()) count_uses(*input);
  }

  StageId add(const NodePtr& node, Scope& scope) {
    if (const auto known = scope.ids.find(node.get()); known != scope.ids.end())
      return known->second;
    const Traits& traits = node->traits();
    Stage stage{.node = node,
                .indexed = traits.indexed,
                .fixed_order = scope.fixed_order,
                .versioned = scope.versioned || !traits.as<kind::Lookup>().version.empty()};
    for (const NodePtr& input : node->inputs()) {
      Scope own{.fixed_order = true, .versioned = stage.versioned};
      stage.inputs.push_back(add(input, traits.is<kind::Lookup>() ? own : scope));
      stage.indexed = stage.indexed && stages_[stage.inputs.back()].indexed;
    }
    if (!scope.fixed_order) {
      merge(traits.as<LoaderSettings>(), settings_);
      merge({.lanes = traits.as<kind::Shard>().lanes}, settings_);
    }
    if (traits.is<kind::LoaderSettings>()) return scope.ids[node.get()] = stage.inputs[0];

    // A bad sample must cost its own place, not its whole group's.
    if (options_.skip_errors && traits.is<kind::Batch>() && !scope.fixed_order)
      stage.indexed = false;
    std::uint32_t& used = traits.randomness == Randomness::kOrder
                              ? scope.order_streams
                              : streams_[static_cast<std::size_t>(traits.randomness)];
    const void* sharers = traits.as<kind::Filter>().siblings.get();
    stage.first_stream = sharers ? first_streams_.try_emplace(sharers, used).first->second : used;
    if (stage.first_stream == used) used += traits.streams;
    if (!fuse_with_last(stage)) stages_.push_back(std::move(stage));
    return scope.ids[node.get()] = static_cast<StageId>(stages_.size() - 1);
  }

  bool fuse_with_last(const Stage& stage) {
    if (stage.inputs.size() != 1 || stage.inputs[0] + std::size_t{1} != stages_.size())
      return false;
    for (const Node* input = stage.node->inputs()[0].get();; input = input->inputs()[0].get()) {
      if (uses_[input] > 1) return false;
      if (!input->traits().is<kind::LoaderSettings>()) break;
    }
    Stage& last = stages_.back();
    const auto* fusing = stage.find<Fusing>();
    NodePtr fused = fusing != nullptr ? fusing->fuse(*last.node) : nullptr;
    if (!fused) return false;
    if (last.traits().randomness == Randomness::kNone) last.first_stream = stage.first_stream;
    last.node = std::move(fused);
    return true;
  }

  /// Works out what follows from the stages after each one.
  void trace_back() {
    std::vector<int> readers(stages_.size());
    readers.back() = 1;
    for (std::size_t id = stages_.size(); id-- > 0;) {
      Stage& stage = stages_[id];
      stage.reader = stage.find<Indexed>();
      stage.per_sample = stage.find<PerSample>();
      if (stage.traits().one_shot() && readers[id] > 1) {
        throw std::invalid_argument(fmt::format(
            "{} can be read only once, but the pipe reads it in several branches. Wrap an object "
            "that starts a new iterator each time, or a list.",
            stage.traits().name));
      }
      for (const StageId input : stage.inputs) {
        readers[input] = std::min(2, readers[input] + readers[id]);
        stages_[input].cached |= stage.cached || stage.traits().is<kind::Cache>();
      }
    }
  }

  const PlanOptions& options_;
  LoaderSettings& settings_;
  std::vector<Stage> stages_;
  std::unordered_map<const Node*, int> uses_;
  std::unordered_map<const void*, std::uint32_t> first_streams_;
  std::array<std::uint32_t, static_cast<std::size_t>(Randomness::kUser) + 1> streams_{};
};

}  // namespace

std::vector<Stage> plan_stages(const Pipe& pipe, const PlanOptions& options,
                               LoaderSettings& settings) {
  const NodePtr root = up_to_date(pipe.node());
  return Planner(options, settings).plan(options.first_release ? as_first_released(root) : root);
}

}  // namespace feedline::engine
