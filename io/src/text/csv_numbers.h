#pragma once

#include <string_view>

#include "feedline/core/dtype.h"
#include "feedline/core/value.h"

namespace feedline::io {

/// The number in a cell of `column`, as a value that collates to `dtype`, which is not complex.
/// An empty cell is NaN if the type has one. Whatever else does not fit is a DataError.
Value parse_cell(std::string_view cell, DType dtype, std::string_view column);

}  // namespace feedline::io
