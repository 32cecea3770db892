#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <utility>

#include "stats/profile.h"

namespace feedline::stats {

/// A profile without the start-up, in which functions import and load what they need, workers are
/// started and buffers fill. That lasts until the consumer asks for its second step, as it may do
/// such things itself with the first. A worker's first task of each stage is start-up too.
class ProfileAfterStartUp {
 public:
  explicit ProfileAfterStartUp(engine::PlanPtr plan) : profile_(std::move(plan)) {}

  /// As in Profile.
  void add(engine::Span span);
  void add_fill(double fill);
  void add_step(double got, double asked, double now);

  /// Null until some work has followed the start-up.
  const Profile* get() const { return has_work_ ? &profile_ : nullptr; }

 private:
  Profile profile_;
  std::uint64_t steps_ = 0;
  double started_up_at_ = std::numeric_limits<double>::infinity();
  std::set<std::pair<std::uint32_t, engine::StageId>> warm_;  // workers and their stages
  bool has_work_ = false;
};

}  // namespace feedline::stats
