#pragma once

#include <cstdint>

#include "feedline/pipes/internal/dealing.h"
#include "feedline/reading_service/data_loader.h"

namespace feedline::schedule {

/// How a sequence is cut into steps. A step always takes the next samples of the sequence, and how
/// many depends only on how many are left. So any rule can resume after any prefix.
struct StepRule {
  /// The samples of a full step, over all ranks.
  std::uint64_t full() const { return world * batch; }

  /// How many samples must be known to exist before a step is sure to be full.
  std::uint64_t lookahead() const;

  /// The samples in the next step. 0 ends the epoch, and drops what is left.
  std::uint64_t step_size(std::uint64_t left) const;

  /// What `rank` delivers of a step of `size` that is dealt in turn.
  std::uint64_t share(std::uint64_t size, std::uint64_t rank) const;

  struct Stretch {
    std::uint64_t steps = 0;
    std::uint64_t samples = 0;
  };
  /// The next `steps` steps, or as many as there are, in constant time.
  Stretch advance(std::uint64_t left, std::uint64_t steps) const;

  /// How many steps `rank` takes over `count` samples.
  std::uint64_t steps_of(std::uint64_t count, std::uint64_t rank) const;

  std::uint64_t world = 1;
  std::uint64_t batch = 1;
  Uneven uneven = Uneven::kBalance;
  bool drop_last = false;
};

using engine::dealt;

/// Throws the UnevenError that says why `Uneven::kBalance` cannot be met, and what to use instead.
/// `one_each` says that a step gives each rank a single sample.
[[noreturn]] void refuse_balance(const std::string& reason, bool one_each = false);

}  // namespace feedline::schedule
