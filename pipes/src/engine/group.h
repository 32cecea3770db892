#pragma once

#include <span>
#include <utility>
#include <vector>

#include "feedline/pipes/internal/task.h"
#include "feedline/pipes/internal/trail.h"

namespace feedline::engine {

/// Moves `members` into one sample that holds their values as a list. It has the first one's origin
/// and occurrence, and fails with the first that failed. It has no lineage.
inline Sample bare_group(std::span<Sample> members) {
  Sample result;
  List values;
  values.reserve(members.size());
  std::size_t weight = members.size();
  for (Sample& member : members) {
    if (member.error && !result.error) result.error = member.error;
    weight += member.weight;
    values.push_back(std::move(member.value));
  }
  if (!members.empty()) {
    result.origin = members[0].origin;
    if (members.size() > 1) result.origin.record |= Origin::kGrouped;
    result.occurrence = members[0].occurrence;
  }
  result.value = std::move(values);
  result.set_bytes(weight * sizeof(Value));
  return result;
}

/// Moves `samples` into one batch for each of `steps`.
inline Samples cut_steps(const std::vector<StepSpec>& steps, Samples& samples) {
  Samples batches;
  batches.reserve(steps.size());
  std::span<Sample> rest(samples);
  for (const StepSpec& step : steps) {
    batches.push_back(bare_group(rest.first(step.size)));
    batches.back().occurrence = step.number;
    rest = rest.subspan(step.size);
  }
  return batches;
}

/// Takes the lineage of `members` for the sample that they are joined into.
inline Lineage lineage_of(std::span<Sample> members, Lineage::Kind kind) {
  std::vector<Provenance> parts;
  parts.reserve(members.size());
  for (Sample& member : members) parts.push_back({member.origin, std::move(member.lineage)});
  return {kind, std::move(parts)};
}

inline Sample group(std::span<Sample> members, Lineage::Kind kind = Lineage::Kind::kBatch) {
  Sample result = bare_group(members);
  result.lineage = lineage_of(members, kind);
  result.set_bytes(result.weight * sizeof(Value) + result.lineage.bytes());
  return result;
}

/// `group` for a cursor, whose samples must say what they were made from.
inline Sample traced_group(std::span<Sample> members) {
  Sample result = group(members);
  for (const Sample& member : members) add_part(result.makeup, member);
  return result;
}

}  // namespace feedline::engine
