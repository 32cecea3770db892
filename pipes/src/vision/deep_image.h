#pragma once

#include "feedline/core/tensor.h"
#include "vision/edits.h"

namespace feedline::vision {

/// `pixels`, which are uint16 of shape (C, H, W), after `edits`. They can be moved, resized and
/// normalised. Throws DataError for any other operation.
Tensor edited_deep_image(const Tensor& pixels, const Edits& edits);

}  // namespace feedline::vision
