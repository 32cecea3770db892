#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedline::io::media {

/// A decoded frame as it is stored, in the decoder's memory.
struct Picture {
  enum class Colors : std::uint8_t {
    kGray,  ///< one plane
    kYuv,   ///< by `red_weight` and `blue_weight`
    kYCgCo,
    kGbr,
  };

  int height = 0;
  int width = 0;
  std::array<const std::uint8_t*, 3> planes{};
  std::array<std::ptrdiff_t, 3> row_bytes{};
  int bits = 8;            ///< with over 8, each level takes two bytes
  int chroma_shift_x = 0;  ///< the last two planes have a level for 2 to this power of pixels
  int chroma_shift_y = 0;
  Colors colors = Colors::kYuv;
  double red_weight = 0;  ///< in the luma
  double blue_weight = 0;
  bool full_range = false;
  int orientation = 1;  ///< as EXIF numbers them
};

}  // namespace feedline::io::media
