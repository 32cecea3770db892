// One cache may serve several plans, which number the stages of its sources differently.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "feedline/core/internal/fork.h"
#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::engine {

/// A cache keeps origins as its first plan numbered them. Thread-safe.
class SourceNumbers {
 public:
  /// Between one plan's numbers and those that are kept.
  struct Translation {
    Sample to_kept(Sample sample) const { return renumbered(std::move(sample), own, kept); }
    Sample to_own(Sample sample) const { return renumbered(std::move(sample), kept, own); }

    std::vector<StageId> own{};
    std::vector<StageId> kept{};
  };

  Translation for_plan(const Plan& plan, StageId cache) {
    Translation translation;
    add_sources(plan, cache, translation.own);
    const std::lock_guard lock(mutex_);
    if (first_.empty()) first_ = translation.own;
    if (first_ == translation.own) return {};
    translation.kept = first_;
    return translation;
  }

 private:
  static void add_sources(const Plan& plan, StageId id, std::vector<StageId>& sources) {
    if (plan[id].inputs.empty()) sources.push_back(id);
    for (const StageId input : plan[id].inputs) add_sources(plan, input, sources);
  }

  static Sample renumbered(Sample sample, const std::vector<StageId>& from,
                           const std::vector<StageId>& to) {
    if (from.empty()) return sample;
    change_sources(sample, [&](StageId source) {
      const auto place = static_cast<std::size_t>(std::ranges::find(from, source) - from.begin());
      return place < to.size() ? to[place] : source;
    });
    return sample;
  }

  ForkSafeMutex mutex_;  // guards first_
  std::vector<StageId> first_;
};

}  // namespace feedline::engine
