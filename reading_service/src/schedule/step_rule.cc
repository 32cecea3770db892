#include "schedule/step_rule.h"

#include <algorithm>

#include "feedline/core/errors.h"

namespace feedline::schedule {

std::uint64_t StepRule::lookahead() const {
  const bool may_share = uneven == Uneven::kBalance && !drop_last && world > 1 && batch > 1;
  return may_share ? full() + world : full();
}

std::uint64_t StepRule::step_size(std::uint64_t left) const {
  if (left >= lookahead()) return full();
  if (left > full()) {
    // One more full step would leave a rank empty after it, so the last two share.
    const std::uint64_t each = left / (2 * world);
    return each * world + std::min(left % (2 * world), world);
  }
  if (drop_last) {
    const bool some_batch_is_full = dealt(left, world, 0) == batch;
    return left == full() || (uneven == Uneven::kAllow && some_batch_is_full) ? left : 0;
  }
  return uneven == Uneven::kDrop && left < world ? 0 : left;
}

std::uint64_t StepRule::share(std::uint64_t size, std::uint64_t rank) const {
  const std::uint64_t own = dealt(size, world, rank);
  return drop_last && own < batch ? 0 : own;
}

StepRule::Stretch StepRule::advance(std::uint64_t left, std::uint64_t steps) const {
  const std::uint64_t surely_full = std::min(steps, std::max<std::uint64_t>(left / full(), 1) - 1);
  Stretch stretch{surely_full, surely_full * full()};
  for (; stretch.steps < steps; ++stretch.steps) {
    const std::uint64_t size = step_size(left - stretch.samples);
    if (size == 0) break;
    stretch.samples += size;
  }
  return stretch;
}

std::uint64_t StepRule::steps_of(std::uint64_t count, std::uint64_t rank) const {
  if (uneven != Uneven::kAllow) return advance(count, count).steps;
  const std::uint64_t own = dealt(count, world, rank);
  return own / batch + (!drop_last && own % batch != 0 ? 1 : 0);
}

void refuse_balance(const std::string& reason, bool one_each) {
  throw UnevenError(
      "uneven=\"balance\" cannot give every rank the same steps and every sample once: " + reason +
      (one_each
           ? ". For one sample on each rank, write .batch(1, drop_last=True), which leaves out "
             "an incomplete last step. Or pass"
           : ". Pass") +
      " uneven=\"mask\" to pad with marked repeats, uneven=\"drop\" to leave the tail out, or "
      "\"allow\" to let step counts differ.");
}

}  // namespace feedline::schedule
