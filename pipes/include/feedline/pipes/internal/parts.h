// A plan divides into parts at the named inputs of its mixes. A state describes each part by
// itself, so that the parts may come and go.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/pipes/internal/plan.h"

namespace feedline::engine {

struct PlanPart {
  /// Tells it from the other parts, whatever their order. It is empty for the first part, which
  /// ends in the plan's body.
  std::string key{};
  std::string name{};
  /// Each comes after its inputs. A stage may belong to several parts.
  std::vector<StageId> stages{};
  /// As those of a plan, but without the settings of `Adjustable` stages.
  std::string signature{};
  std::string data{};
};

std::vector<PlanPart> parts_of(const Plan& plan);

/// A number for a stage that stays the same when maps or other parts are added.
std::uint64_t lasting_number(const Plan& plan, StageId stage);

}  // namespace feedline::engine
