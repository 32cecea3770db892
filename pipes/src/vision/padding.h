#pragma once

#include <cstdint>

#include "vision/operations.h"

namespace feedline::vision {

/// Copies one channel of the given size to `out`, with `padding` around it.
void pad_plane(const std::uint8_t* in, Size size, const Pad& padding, int channel,
               std::uint8_t* out);

}  // namespace feedline::vision
