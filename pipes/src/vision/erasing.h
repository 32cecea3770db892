#pragma once

#include "feedline/core/tensor.h"
#include "vision/operations.h"

namespace feedline::vision {

/// Changes `image` in place. It has shape (C, H, W), any strides, and bytes or floats. Throws
/// DataError or TypeError if the values do not suit it.
void erase_region(const Erase& erase, const Tensor& image);

}  // namespace feedline::vision
