#pragma once

#include <array>
#include <cstdint>

#include "feedline/io/internal/image.h"
#include "media/picture.h"

namespace feedline::io::media {

inline constexpr int kColorPrecision = 20;

/// For each of red, green and blue: the weights of the three planes, and a constant. They have
/// `kColorPrecision` fractional bits.
using ColorMatrix = std::array<std::array<std::int32_t, 4>, 3>;

/// Writes three planes for a region of the picture as it is stored. A pixel takes the chroma sample
/// that covers it. swscale could not convert a region alone, and is exact only when it is slow.
void convert_colors(const Picture& picture, const ColorMatrix& matrix, const Region& region,
                    std::uint8_t* out);

}  // namespace feedline::io::media
