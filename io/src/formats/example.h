#pragma once

#include <string_view>

#include "feedline/core/value.h"
#include "formats/sample_budget.h"

namespace feedline::io {

/// TensorFlow's Example or SequenceExample as a dict, sorted by name. A feature is a float32 or
/// int64 tensor or a list of bytes, and a feature list is a list of those. Throws DataError.
Value parse_example(std::string_view message, SampleBudget budget);

}  // namespace feedline::io
