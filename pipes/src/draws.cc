#include "feedline/pipes/internal/draws.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "feedline/core/internal/fork.h"
#include "feedline/core/log.h"

namespace feedline::engine {
namespace {

thread_local int fixed_runs = 0;

/// A user's function may or may not draw, which only running it shows.
bool always_draws(const Stage& stage) {
  const Randomness randomness = stage.traits().randomness;
  return randomness == Randomness::kNative ||
         (randomness == Randomness::kOrder && !stage.fixed_order);
}

bool is_first_time_for(const NodePtr& node) {
  struct Warned {
    ForkSafeMutex mutex;  // guards nodes
    std::set<std::weak_ptr<const Node>, std::owner_less<>> nodes;
  };
  static auto* const warned = new Warned;
  const std::lock_guard lock(warned->mutex);
  if (warned->nodes.contains(node)) return false;
  std::erase_if(warned->nodes, [](const auto& known) { return known.expired(); });
  warned->nodes.emplace(node);
  return true;
}

}  // namespace

bool FixedRun::active() noexcept { return fixed_runs > 0; }

void FixedRun::run(const Pipe& pipe, const Plan& plan, const std::function<void()>& read) {
  const std::uint64_t before = draws_so_far();
  {
    ++fixed_runs;
    const std::unique_ptr<int, void (*)(int*)> leave(&fixed_runs, [](int* runs) { --*runs; });
    read();
  }
  if (Call::current() == nullptr) return;
  const bool random = draws_so_far() != before || std::ranges::any_of(plan.stages(), always_draws);
  if (!random || !is_first_time_for(pipe.node())) return;
  warn(fmt::format(
      "the random pipe [{}] is indexed or iterated from inside another pipe. pipe[i] and "
      "`for x in pipe` always give epoch 0, so its augmentation and order are frozen: the same in "
      "every epoch. Build on that pipe with operators such as map, zip or concat, or move its "
      "random stages to the outer pipe.",
      plan.outline()));
}

bool& OneByOne::flag() noexcept {
  thread_local bool wanted = false;
  return wanted;
}

}  // namespace feedline::engine
