#pragma once

#include <span>

#include "feedline/core/value.h"

namespace feedline {

/// For a loop that reads all of each value in a list, and calls this at each turn with those that
/// are still to come. Values that have waited in a shuffle have left the processor's cache.
void prefetch(std::span<const Value> coming);

}  // namespace feedline
