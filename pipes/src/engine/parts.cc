#include "feedline/pipes/internal/parts.h"

#include <fmt/format.h>

#include <map>

#include "feedline/core/internal/digest.h"
#include "feedline/pipes/internal/adjustable.h"

namespace feedline::engine {
namespace {

class PartWalk {
 public:
  /// Adds the part that ends in `top` to `parts`, and after it those that it reads.
  static void add(const Plan& plan, StageId top, PlanPart part, std::vector<PlanPart>& parts) {
    PartWalk walk(plan, std::move(part));
    walk.visit(top);
    walk.part_.signature = fmt::to_string(fmt::join(walk.signatures_, ", "));
    const std::string key = parts.emplace_back(std::move(walk.part_)).key;
    for (std::size_t number = 0; number < walk.naming_.size(); ++number) {
      const Stage& stage = plan[walk.naming_[number]];
      auto input = stage.inputs.begin();
      for (const std::string& name : stage.find<Naming>()->input_names()) {
        add(plan, *input++, {fmt::format("{}/{}/{}", key, number, name), name}, parts);
      }
    }
  }

 private:
  PartWalk(const Plan& plan, PlanPart part) : plan_(plan), part_(std::move(part)) {}

  void visit(StageId id) {
    const Stage& stage = plan_[id];
    if (const auto seen = places_.find(id); seen != places_.end()) {
      if (!stage.versioned) signatures_.push_back(fmt::format("#{}", seen->second));
      return;
    }
    const auto* naming = stage.find<Naming>();
    if (naming != nullptr && !naming->input_names().empty()) {
      naming_.push_back(id);
    } else {
      for (const StageId input : stage.inputs) visit(input);
    }
    part_.stages.push_back(id);
    const Traits& traits = stage.traits();
    if (!stage.versioned && !traits.signature.empty()) {
      const auto* adjustable = stage.find<Adjustable>();
      signatures_.push_back(adjustable ? adjustable->fixed_signature() : traits.signature);
    }
    if (!stage.versioned && !traits.data.empty()) {
      part_.data += (part_.data.empty() ? "" : ", ") + traits.data;
    }
    places_[id] = signatures_.size();
  }

  const Plan& plan_;
  PlanPart part_;
  std::vector<std::string> signatures_;
  std::map<StageId, std::size_t> places_;
  std::vector<StageId> naming_;
};

}  // namespace

std::vector<PlanPart> parts_of(const Plan& plan) {
  std::vector<PlanPart> parts;
  PartWalk::add(plan, plan.body(), {}, parts);
  return parts;
}

std::uint64_t lasting_number(const Plan& plan, StageId stage) {
  for (const PlanPart& part : parts_of(plan)) {
    std::uint64_t number = part.key.empty() ? 0 : Digest().add_text(part.key).value();
    for (const StageId id : part.stages) {
      number += plan[id].traits().signature.empty() ? 0 : 1;
      if (id == stage) return number;
    }
  }
  return 0;
}

}  // namespace feedline::engine
