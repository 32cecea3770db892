#include "vision/seek_points.h"

#include <cstddef>
#include <optional>

#include "engine/current_task.h"
#include "feedline/pipes/vision.h"
#include "operators/cache/cache_room.h"

namespace feedline::vision {
namespace {

/// Each rank, together with its workers, adds up to an eighth of its `memory_limit`. That is the
/// part which reading ahead leaves free.
class BudgetedSeekCache final : public io::SeekCache {
 public:
  BudgetedSeekCache() : SeekCache(std::nullopt) {}

 private:
  bool admit(std::size_t bytes) override {
    constexpr std::size_t kWithoutLoader = std::size_t{64} << 20U;
    const engine::Task* task = engine::current_task();
    if (task == nullptr || task->allowance.limit == engine::Allowance::kAny) {
      return claim(0, bytes, kWithoutLoader);
    }
    // A worker cannot see the budget.
    const engine::BudgetPtr& budget = task->allowance.budget;
    if (budget && !budget->may_keep(bytes)) return false;
    return claim(task->rank, bytes, task->allowance.limit / 8) &&
           (!budget || room_.admit_quietly(budget, bytes));
  }

  engine::CacheRoom room_;
};

}  // namespace

std::shared_ptr<io::SeekCache> seek_cache_of(std::int64_t max_bytes) {
  if (max_bytes == kSeekCacheFromBudget) return std::make_shared<BudgetedSeekCache>();
  if (max_bytes == 0) return nullptr;
  return std::make_shared<io::SeekCache>(static_cast<std::size_t>(max_bytes));
}

}  // namespace feedline::vision
