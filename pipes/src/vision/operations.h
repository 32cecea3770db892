#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "feedline/io/internal/image.h"
#include "feedline/pipes/vision.h"
#include "vision/kernels/color.h"
#include "vision/kernels/planes.h"
#include "vision/kernels/taps.h"

/// What transforms do to one image, as plain data with every random choice made. An image, a mask,
/// boxes or each frame of a clip can interpret the same operations.
namespace feedline::vision {

/// The longest side that a transform may give an image. Sums of a few such sides fit an int.
inline constexpr int kLongestSide = 1 << 28;

/// The region lies inside the image.
struct Crop : io::Region {};

struct Resize {
  Size size;
  Filter filter{};
};

/// Swaps left and right, or top and bottom.
struct Mirror {
  bool vertical = false;
};

struct Pad {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
  PaddingMode mode = PaddingMode::kConstant;
  Fill fill{};
};

/// Takes the point (x, y) to `row[0] * x + row[1] * y + row[2]`, with a row for x and one for y.
/// Pixels are unit squares, and the image's top left corner is (0, 0).
using Matrix = std::array<std::array<double, 3>, 2>;

inline Point transformed(Point point, const Matrix& matrix) {
  const auto by = [&](const auto& row) { return row[0] * point[0] + row[1] * point[1] + row[2]; };
  return {by(matrix[0]), by(matrix[1])};
}

struct Warp {
  Matrix to_source;  ///< where each point of the result lies in the image
  Size size;
  Interpolation interpolation;  ///< nearest, bilinear or bicubic
  Fill fill;
};

/// The operations that move pixels, which masks and boxes follow.
using Geometry = std::variant<Crop, Resize, Mirror, Pad, Warp>;

// Each of these changes a pixel by its own colour alone.

struct MapLevels {
  Table table;
};

struct Saturate {
  float factor;
};

struct ShiftHue {
  int steps;  ///< a turn has 256
};

using Recolor = std::variant<MapLevels, Saturate, ShiftHue>;

// These depend on the whole image, or on a pixel's neighbours.

/// Moves each level away from the image's mean grey by `factor`.
struct Contrast {
  float factor;
};

/// Stretches each channel to the whole range.
struct AutoContrast {};

/// Flattens each channel's histogram.
struct Equalize {};

struct Sharpen {
  float factor;
};

struct Blur {
  Size kernel;
  double sigma;
};

/// Gives the image's grey in `channels` channels.
struct KeepGray {
  int channels;
};

/// Overwrites a region, in bytes or after Normalize.
struct Erase {
  io::Region region;
  std::vector<double> values;  ///< one for all channels, one for each, or none for normal noise
  std::uint64_t noise_key = 0;
};

/// Turns bytes into floats. Only Erase may follow.
struct Normalize {
  std::vector<Affine> affines;  ///< one for all channels, or one for each
  NormalizeOptions options{};
};

using Operation = std::variant<Geometry, Recolor, Contrast, AutoContrast, Equalize, Sharpen, Blur,
                               KeepGray, Erase, Normalize>;

/// The memory for a normalised image.
inline TensorSpec stored_spec(NormalizeOptions options, int channels, Size size) {
  if (options.channels_last) return {options.dtype, {size.height, size.width, channels}};
  return {options.dtype, {channels, size.height, size.width}};
}

inline Size size_after(const Geometry& geometry, Size size) {
  if (const auto* crop = std::get_if<Crop>(&geometry)) return {crop->height, crop->width};
  if (const auto* resize = std::get_if<Resize>(&geometry)) return resize->size;
  if (const auto* warp = std::get_if<Warp>(&geometry)) return warp->size;
  if (const auto* pad = std::get_if<Pad>(&geometry)) {
    return {pad->top + size.height + pad->bottom, pad->left + size.width + pad->right};
  }
  return size;
}

}  // namespace feedline::vision
