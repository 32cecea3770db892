#include "stats/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace feedline::stats {
namespace {

std::vector<std::string> remarks_on(const engine::Plan& plan, engine::StageId id) {
  const engine::Stage& stage = plan[id];
  std::vector<std::string> remarks;
  if (stage.traits().interpreted()) {
    remarks.emplace_back("Python");
  } else if (stage.traits().name.find('+') != std::string::npos) {
    remarks.emplace_back("fused into one pass");
  }
  if (stage.fixed_order) remarks.emplace_back("in a fixed order");
  if (plan.placement() && plan.placement()->stage == id) {
    remarks.emplace_back("writes into the batch");
  }
  if (id == plan.batch()) remarks.emplace_back("cuts the steps");
  if (stage.versioned) {
    remarks.push_back(fmt::format("draws from {} earlier pipes", stage.inputs.size()));
  } else if (stage.inputs.size() > 1 || (!stage.inputs.empty() && stage.inputs[0] + 1 != id)) {
    remarks.push_back(fmt::format("reads {}", fmt::join(stage.inputs, " and ")));
  }
  return remarks;
}

std::string share_in_words(const engine::Plan& plan, engine::StageId source, engine::LaneRule rule,
                           std::uint64_t rank, std::uint64_t world) {
  const auto* files = plan[source].find<engine::Dealing>();
  const engine::StageId stride = engine::stride_over(plan, source, rule);
  if (stride == engine::kNoStage) {
    // A shuffle deals the files anew in each pass.
    const bool varies = world > 1 && std::ranges::any_of(plan.stages(), [](const auto& stage) {
                          return stage.traits().randomness == Randomness::kOrder;
                        });
    return fmt::format("this rank reads {}{}", varies ? "about " : "",
                       files->describe_share(rule, rank, world));
  }
  std::string all = "every rank reads everything and keeps its share";
  if (files == nullptr) return all;
  if (!files->deals(rule)) return all + ": there is a single file, or very little for each lane";
  return fmt::format("{}: the stages up to {}, {}, need all samples in order", all, stride,
                     plan[stride].traits().name);
}

}  // namespace

std::string explain_stages(const engine::Plan& plan, const schedule::ExecutorInfo& executors) {
  std::string text;
  for (engine::StageId id = 0; id <= plan.root(); ++id) {
    const engine::Stage& stage = plan[id];
    if (stage.versioned && stage.fixed_order) continue;
    text += fmt::format("{:>3}  {:<7}  {:<13}  {}", id, stage.indexed ? "indexed" : "stream",
                        location_of(plan, id, executors).words, stage.traits().name);
    const std::vector<std::string> remarks = remarks_on(plan, id);
    text += remarks.empty() ? "\n" : fmt::format(" ({})\n", fmt::join(remarks, "; "));
  }
  return text;
}

std::string explain_shares(const engine::Plan& plan, engine::LaneRule rule, std::uint64_t rank,
                           std::uint64_t world) {
  std::string text;
  for (engine::StageId id = 0; id <= plan.spine() && rule.lanes > 1; ++id) {
    const engine::Stage& stage = plan[id];
    if (!stage.inputs.empty() || stage.indexed || stage.traits().own_share()) continue;
    text += fmt::format("Of stage {}, {}, {}.\n", id, stage.traits().name,
                        share_in_words(plan, id, rule, rank, world));
  }
  return text;
}

}  // namespace feedline::stats
