#pragma once

#include <optional>
#include <string>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/core/random.h"
#include "images/codec.h"

namespace feedline::io {

inline Region random_region(Rng& rng, int height, int width) {
  const auto below = [&](int bound) { return static_cast<int>(rng.below(bound)); };
  const int top = below(height);
  const int left = below(width);
  return {top, left, 1 + below(height - top), 1 + below(width - left)};
}

/// The rows of `region`, or nothing for a DataError.
inline std::optional<std::string> jpeg_pixels(std::string_view file, const Region& region,
                                              bool fast_huffman, SeekCache* cache = nullptr) {
  try {
    const auto codec = jpeg_codec(file, fast_huffman, cache);
    const std::ptrdiff_t channels = codec->read_header().channels;
    std::string pixels;
    const std::size_t area = static_cast<std::size_t>(region.height) * region.width;
    std::vector<std::uint8_t> planes(3 * area);
    // A third of the regions take the other way.
    if ((region.top + region.left) % 3 != 1 && codec->read_planes(region, planes.data())) {
      for (std::size_t i = 0; i < planes.size(); ++i) {
        pixels += static_cast<char>(planes[i % 3 * area + i / 3]);
      }
      return pixels;
    }
    codec->read_rows(region, [&](const std::uint8_t* row) {
      pixels.append(reinterpret_cast<const char*>(row), channels * region.width);
    });
    return pixels;
  } catch (const DataError&) {
    return std::nullopt;
  }
}

}  // namespace feedline::io
