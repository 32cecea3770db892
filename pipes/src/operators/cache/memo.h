#pragma once

#include <mutex>
#include <unordered_map>

#include "feedline/core/internal/fork.h"
#include "feedline/pipes/internal/cursor.h"
#include "feedline/pipes/internal/provenance.h"
#include "operators/cache/cache_room.h"

namespace feedline::engine {

/// Later stages may change a tensor in place, so nothing that is kept is handed out itself.
inline Sample copy_of(const Sample& sample) {
  Sample copy = sample;
  copy.value = deep_copy(sample.value);
  return copy;
}

/// Thread-safe.
class CacheMemo final : public Memo {
 public:
  explicit CacheMemo(CacheRoom& room) : room_(room) {}

  bool has(const Sample& input) const override {
    const std::lock_guard lock(mutex_);
    return results_.contains(input.occurrence);
  }

  void exchange(Sample& result, const BudgetPtr& budget) override {
    if (result.error || (!has(result) && !room_.admit(budget, result.bytes()))) return;
    std::unique_lock lock(mutex_);
    const Sample& kept = results_.try_emplace(result.occurrence, result).first->second;
    lock.unlock();
    // What was kept may number the stages as another plan did.
    Provenance own = result.provenance();
    if (is_mingled(kept.lineage) && !is_mingled(own.lineage)) {
      own.lineage = mingled(own, batch_members(kept.lineage));
    }
    result = copy_of(kept);
    result.set_provenance(std::move(own));
  }

 private:
  CacheRoom& room_;
  mutable ForkSafeMutex mutex_;  // guards results_
  std::unordered_map<std::uint64_t, Sample> results_;
};

}  // namespace feedline::engine
