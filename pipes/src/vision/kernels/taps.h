#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "feedline/pipes/vision.h"

namespace feedline::vision {

struct Filter {
  Interpolation interpolation = Interpolation::kNearest;
  bool antialias = true;
};

/// How one axis of a result comes from its source: a crop, then a resize, then another crop.
struct Axis {
  explicit Axis(int size = 0) : length(size), scaled(size), count(size) {}

  bool resized() const { return scaled != length; }

  int offset = 0;  ///< where the first crop starts in the source
  int length;      ///< its size
  int scaled;      ///< the size that it is resized to
  int first = 0;   ///< where the second crop starts
  int count;       ///< its size, and the result's
};

/// Each pixel along an axis as a weighted sum of `width` neighbours in the source. Weights are
/// integers, so sums are exact and do not depend on how they are vectorised.
struct Taps {
  /// The weights of a pixel add up to one in this many fractional bits.
  static constexpr int kPrecision = 14;

  Taps(const Axis& axis, Filter filter, bool mirrored = false);

  std::size_t count() const { return starts.size(); }
  const std::int16_t* weights_of(std::size_t pixel) const { return &weights[pixel * width]; }

  int offset = 0;  ///< the first source pixel that is read
  int span = 0;    ///< how many are read
  std::size_t width = 1;
  std::vector<std::int32_t> starts;  ///< each pixel's first neighbour, counted from `offset`
  std::vector<std::int16_t> weights;
};

}  // namespace feedline::vision
