#pragma once

#include "vision/kernels/planes.h"
#include "vision/operations.h"

namespace feedline::vision {

/// Writes the warped channels of `in`, which needs `kSlack`, to `out`. The pixels are Pillow's.
/// Throws DataError for an image of about 2^31 pixels or more.
void warp_planes(Planes in, const Warp& warp, std::uint8_t* out);

}  // namespace feedline::vision
