#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedline::io {

/// Separates `width` pixels of `stored` channels each into `wanted` rows, `plane_size` apart.
/// Colour becomes grey by Pillow's formula, alpha is dropped unblended, and is opaque if missing.
void split_channels(const std::uint8_t* pixels, int stored, std::size_t width, std::uint8_t* out,
                    int wanted, std::size_t plane_size);

/// A row of each of a JPEG's components Y, Cb and Cr.
using YccRow = std::array<const std::uint8_t*, 3>;

/// Writes a row of red, of green and of blue, `plane_size` apart. The levels are libjpeg's.
void ycc_to_planes(YccRow row, std::size_t width, std::uint8_t* out, std::size_t plane_size);

}  // namespace feedline::io
