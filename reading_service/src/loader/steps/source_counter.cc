#include "loader/steps/source_counter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace feedline::loading {
namespace {

using engine::StageId;

/// The stages that `top` reads from, itself included.
std::vector<bool> upstream_of(const engine::Plan& plan, StageId top) {
  std::vector<bool> upstream(plan.stages().size());
  upstream[top] = true;
  for (StageId id = top + 1; id-- > 0;) {
    if (!upstream[id]) continue;
    for (const StageId input : plan[id].inputs) upstream[input] = true;
  }
  return upstream;
}

/// The input of `mix` behind each source stage. Empty if the origins of delivered samples cannot
/// tell: where a source has another way to the loop, or a later stage joins samples.
std::map<StageId, std::size_t> inputs_by_source(const engine::Plan& plan, StageId mix) {
  std::vector<bool> bypasses(plan.stages().size());
  bypasses[plan.body()] = true;
  for (StageId id = plan.body(); id + 1 > 0; --id) {
    const engine::Traits& traits = plan[id].traits();
    if (!bypasses[id] || id == mix) continue;
    const bool keeps =
        traits.role != engine::Role::kBatch &&
        (traits.passes_lanes || traits.passes_file_order || traits.one_to_one || traits.selects);
    if (!keeps && id > mix && upstream_of(plan, id)[mix]) return {};
    for (const StageId input : plan[id].inputs) bypasses[input] = true;
  }
  std::map<StageId, std::size_t> inputs;
  for (std::size_t input = 0; input < plan[mix].inputs.size(); ++input) {
    const std::vector<bool> upstream = upstream_of(plan, plan[mix].inputs[input]);
    for (StageId id = 0; id < mix; ++id) {
      if (!upstream[id] || !plan[id].inputs.empty()) continue;
      if (bypasses[id] || !inputs.emplace(id, input).second) return {};
    }
  }
  return inputs;
}

}  // namespace

std::vector<std::string> source_names(const engine::Plan& plan) {
  std::vector<std::string> names;
  for (std::size_t number = 0; number < plan.mixes().size(); ++number) {
    const engine::Traits& traits = plan[plan.mixes()[number]].traits();
    names.insert(names.end(), traits.source_names.begin(), traits.source_names.end());
    for (std::size_t input = traits.source_names.size(); input < traits.weights.size(); ++input) {
      names.push_back(plan.mixes().size() == 1 ? std::to_string(input)
                                               : fmt::format("{}.{}", number, input));
    }
  }
  return names;
}

SourceCounter::SourceCounter(const engine::Plan& plan) : by_origin_(plan.stages().size()) {
  for (const StageId mix : plan.mixes()) {
    const auto inputs = inputs_by_source(plan, mix);
    if (inputs.empty()) by_draws_.emplace_back(mix, size_);
    for (const auto& [source, input] : inputs) by_origin_[source].push_back(size_ + input);
    size_ += plan[mix].inputs.size();
  }
}

std::vector<std::uint64_t> SourceCounter::count(std::span<const engine::Sample> delivered,
                                                engine::Run& run) const {
  std::vector<std::uint64_t> counts(size_);
  if (size_ == 0) return counts;
  for (const engine::Sample& sample : delivered) {
    if (sample.origin.source >= by_origin_.size()) continue;
    for (const std::size_t number : by_origin_[sample.origin.source]) ++counts[number];
  }
  for (auto [mix, number] : by_draws_) {
    for (std::uint64_t& drawn : run.drawn[mix]) counts[number++] = std::exchange(drawn, 0);
  }
  return counts;
}

}  // namespace feedline::loading
