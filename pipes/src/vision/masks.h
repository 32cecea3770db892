#pragma once

#include "feedline/core/value.h"
#include "vision/edits.h"

namespace feedline::vision {

/// The classes in a tensor, a picture or a file, of shape (H, W) or (N, H, W) and of any type.
/// `name` starts the message of a TypeError.
Tensor classes_of(const Value& mask, std::string_view name);

inline Size size_of(const Tensor& planes) {
  const Shape& shape = planes.shape();
  return {static_cast<int>(shape[shape.size() - 2]), static_cast<int>(shape.back())};
}

/// `classes` after the geometry of `edits`, by nearest neighbour. They must have the edits'
/// original size.
Tensor edited_mask(const Tensor& classes, const Edits& edits);

}  // namespace feedline::vision
