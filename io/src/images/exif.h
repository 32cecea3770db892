#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "feedline/io/internal/image.h"

namespace feedline::io {

/// What precedes the EXIF block in a JPEG, and in some other files.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

/// The orientation, 1 to 8, in an EXIF block. It is 1, upright, if it is missing or unreadable.
int exif_orientation(std::string_view exif);

/// How a stored image becomes upright: it is mirrored first, and transposed after that.
struct Turn {
  explicit Turn(int orientation);

  /// Where `region` of the upright image, which has the given size, is stored.
  Region stored(const Region& region, int height, int width) const;

  /// Writes a plane that is stored with the given size to `out`.
  template <class T>
  void make_upright(const T* in, std::ptrdiff_t height, std::ptrdiff_t width, T* out) const;

  bool mirrors_rows;     ///< the bottom row comes first
  bool mirrors_columns;  ///< the rightmost column comes first
  bool transposes;
};

template <class T>
void Turn::make_upright(const T* in, std::ptrdiff_t height, std::ptrdiff_t width, T* out) const {
  if (mirrors_rows) in += (height - 1) * width;
  if (mirrors_columns) in += width - 1;
  std::ptrdiff_t row_step = mirrors_rows ? -width : width;
  std::ptrdiff_t column_step = mirrors_columns ? -1 : 1;
  if (transposes) {
    std::swap(height, width);
    std::swap(row_step, column_step);
  }
  // Narrow strips keep a transposition's reads in the cache.
  constexpr std::ptrdiff_t kStrip = 64;
  for (std::ptrdiff_t left = 0; left < width; left += kStrip) {
    const std::ptrdiff_t right = std::min(left + kStrip, width);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      for (auto x = left; x < right; ++x) out[y * width + x] = in[y * row_step + x * column_step];
    }
  }
}

}  // namespace feedline::io
