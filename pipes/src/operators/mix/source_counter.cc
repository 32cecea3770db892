#include "feedline/pipes/internal/source_counter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "feedline/pipes/internal/provenance.h"
#include "operators/mix/mix.h"

namespace feedline::engine {
namespace {

std::vector<StageId> mixes_in(const Plan& plan) {
  std::vector<StageId> mixes = plan.adjustables();
  std::erase_if(mixes, [&](StageId id) { return plan[id].find<MixNode>() == nullptr; });
  return mixes;
}

/// The stages that `top` reads from, itself included.
std::vector<bool> upstream_of(const Plan& plan, StageId top) {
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
std::map<StageId, std::size_t> inputs_by_source(const Plan& plan, StageId mix) {
  std::vector<bool> bypasses(plan.stages().size());
  bypasses[plan.body()] = true;
  for (StageId id = plan.body(); id + 1 > 0; --id) {
    if (!bypasses[id] || id == mix) continue;
    if (!plan[id].traits().keeps_origins() && id > mix && upstream_of(plan, id)[mix]) return {};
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

std::vector<std::string> source_names(const Plan& plan) {
  std::vector<std::string> names;
  const std::vector<StageId> mixes = mixes_in(plan);
  for (std::size_t number = 0; number < mixes.size(); ++number) {
    const MixNode& mix = *plan[mixes[number]].find<MixNode>();
    names.insert(names.end(), mix.names().begin(), mix.names().end());
    for (std::size_t input = mix.names().size(); input < mix.inputs().size(); ++input) {
      names.push_back(mixes.size() == 1 ? std::to_string(input)
                                        : fmt::format("{}.{}", number, input));
    }
  }
  return names;
}

SourceCounter::SourceCounter(const Plan& plan) : by_origin_(plan.stages().size()) {
  for (const StageId mix : mixes_in(plan)) {
    const auto inputs = inputs_by_source(plan, mix);
    if (inputs.empty()) by_draws_.emplace_back(mix, size_);
    for (const auto& [source, input] : inputs) by_origin_[source].push_back(size_ + input);
    size_ += plan[mix].inputs.size();
  }
}

std::vector<std::uint64_t> SourceCounter::count(std::span<const Sample> delivered,
                                                EpochRun& run) const {
  std::vector<std::uint64_t> counts(size_);
  if (size_ == 0) return counts;
  for (const Sample& sample : delivered) {
    if (stage_of(sample.origin) >= by_origin_.size()) continue;
    for (const std::size_t number : by_origin_[stage_of(sample.origin)]) ++counts[number];
  }
  for (const auto& [mix, first] : by_draws_) {
    for (const auto& [place, state] : run.lane_states) {
      if (place.second != mix || !state) continue;
      std::vector<std::uint64_t>& drawn = static_cast<MixLane&>(*state).drawn;
      for (std::size_t i = 0; i < drawn.size(); ++i)
        counts[first + i] += std::exchange(drawn[i], 0);
    }
  }
  return counts;
}

}  // namespace feedline::engine
