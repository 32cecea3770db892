#pragma once

#include <array>
#include <optional>

#include "vision/operations.h"

namespace feedline::vision {

/// An affine motion in torchvision's terms. It shears, turns and scales about `center`, then
/// shifts.
struct Motion {
  double degrees = 0;  ///< clockwise
  Point shift{};
  double scale = 1;
  Point shear{};                  ///< in degrees, along x and along y
  std::optional<Point> center{};  ///< the image's own by default
};

/// For the Warp of an image of `size`.
Matrix to_source(const Motion& motion, Size size);

/// Turns an image of `size` anticlockwise.
Warp rotation(double degrees, Size size, const RandomRotationOptions& options);

}  // namespace feedline::vision
