#pragma once

#include <cstdint>
#include <optional>

#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// The arguments of `max_token_bucketize`, with limits that need not be whole numbers. Their type
/// is wide enough for every int64.
struct TokenBudget {
  long double max_token_count;
  Callable len_fn;
  long double min_len;
  std::optional<long double> max_len;
  std::int64_t buffer_size;
  bool include_padding;
};

Pipe bucketize_within(const Pipe& input, const TokenBudget& budget);

}  // namespace feedline::engine
