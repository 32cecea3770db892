// The memory of one cache, such as an `in_memory_cache`.
#pragma once

#include <fmt/format.h>

#include <mutex>
#include <utility>

#include "feedline/core/internal/fork.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/budget.h"

namespace feedline::engine {

/// Counts what a cache keeps against the budget of the loader that last added to it. Thread-safe.
class CacheRoom {
 public:
  /// Whether `bytes` more may be kept. If so, they are counted.
  bool admit_quietly(const BudgetPtr& budget, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (budget_ != budget) {
      const std::size_t kept = hold_.bytes();
      hold_ = Hold::kept(budget_ = budget);
      hold_.set(kept);
    }
    if (!budget->may_keep(bytes)) return false;
    hold_.add(bytes);
    return true;
  }

  /// The same, with a warning at the first refusal.
  bool admit(const BudgetPtr& budget, std::size_t bytes) {
    if (admit_quietly(budget, bytes)) return true;
    warn_once(budget->limit());
    return false;
  }

  void release(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    hold_.remove(bytes);
  }

  void warn_once(std::size_t limit) {
    if (warned_.exchange(true)) return;
    warn(fmt::format(
        "in_memory_cache has filled its part of the loader's memory_limit of {}, so some samples "
        "are made again in each epoch. Give DataLoader a larger memory_limit, or cache the samples "
        "before they are decoded.",
        in_units(static_cast<double>(limit))));
  }

 private:
  std::atomic<bool> warned_{false};
  ForkSafeMutex mutex_;  // guards the rest
  BudgetPtr budget_;
  Hold hold_;
};

}  // namespace feedline::engine
