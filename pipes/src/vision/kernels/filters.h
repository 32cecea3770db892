#pragma once

#include <cstdint>

#include "vision/kernels/planes.h"

/// Filters over one plane. `in` and `out` must not overlap, and both need `kSlack`.
namespace feedline::vision {

/// The largest side of a blur's kernel, up to which its rounding errors stay below a level or two.
inline constexpr int kLargestKernel = 1023;

/// A Gaussian blur with a kernel of odd sides. The plane is reflected at its edges.
void blur_plane(const std::uint8_t* in, Size size, Size kernel, double sigma, std::uint8_t* out);

/// Moves each pixel away from the mean around it by `factor`, as Pillow's `Sharpness` does.
void sharpen_plane(const std::uint8_t* in, Size size, float factor, std::uint8_t* out);

}  // namespace feedline::vision
