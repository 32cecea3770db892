#pragma once

#include <cstddef>
#include <cstdint>

#include "vision/operations.h"

namespace feedline::vision {

/// The pixel, of `size`, that stands in for the one at `at`, in any mode but the constant one.
std::ptrdiff_t stand_in(std::ptrdiff_t at, std::ptrdiff_t size, PaddingMode mode);

/// Copies one channel of the given size to `out`, with `padding` around it.
void pad_plane(const std::uint8_t* in, Size size, const Pad& padding, int channel,
               std::uint8_t* out);

}  // namespace feedline::vision
