#pragma once

#include <optional>

#include "feedline/core/value.h"

namespace feedline::engine {

/// `tensors`, of one dtype, along a new first dimension. Each is padded at the end of every
/// dimension to `extents`, which none exceeds.
Tensor stack(const List& tensors, const Shape& extents, long double pad_value,
             Allocator& allocator);

/// The same without a copy, if the tensors are alike and lie back to back in one buffer.
std::optional<Tensor> join_adjacent(const List& tensors);

}  // namespace feedline::engine
