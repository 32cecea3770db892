#include "vision/transforms/warps.h"

#include <cmath>
#include <numbers>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/distributions.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

Point middle(Size size) { return {size.width / 2.0, size.height / 2.0}; }

void require_center(const std::optional<Point>& center, std::string_view name) {
  for (const double x : center.value_or(Point{})) {
    require(std::abs(x) <= kLongestSide, name, "center must be a finite (x, y)");
  }
}

}  // namespace

Matrix to_source(const Motion& motion, Size size) {
  const double turn = radians(motion.degrees);
  const double lean = std::tan(radians(motion.shear[0]));
  const double tilt = radians(motion.shear[1]);
  // Where a step to the right and a step down go, before scaling. The two span an area of 1.
  const Point right{std::cos(turn - tilt) / std::cos(tilt), std::sin(turn - tilt) / std::cos(tilt)};
  const Point down{-std::sin(turn) - right[0] * lean, std::cos(turn) - right[1] * lean};
  const double scale = motion.scale;
  Matrix matrix{{{down[1] / scale, -down[0] / scale, 0}, {-right[1] / scale, right[0] / scale, 0}}};
  const Point center = motion.center.value_or(middle(size));
  const Point shifted{center[0] + motion.shift[0], center[1] + motion.shift[1]};
  for (const int axis : {0, 1}) {
    matrix[axis][2] = center[axis] - matrix[axis][0] * shifted[0] - matrix[axis][1] * shifted[1];
  }
  return matrix;
}

Warp rotation(double degrees, Size size, const RandomRotationOptions& options) {
  // Without the last digits, a right angle is exact.
  const auto tidy = [](double x) { return std::round(x * 1e15) / 1e15; };
  const double turn = radians(degrees - 360 * std::floor(degrees / 360));
  const double cosine = tidy(std::cos(turn));
  const double sine = tidy(std::sin(turn));
  Warp warp{{{{cosine, -sine, 0}, {sine, cosine, 0}}}, size, options.interpolation, options.fill};
  const Point center = options.center.value_or(middle(size));
  // The order of these sums is Pillow's. It decides the pixels that lie right on an edge.
  const auto start_from = [&](Point corner, Point shift) {
    const Point origin = transformed(corner, warp.to_source);
    for (const int axis : {0, 1}) warp.to_source[axis][2] = origin[axis] + shift[axis];
  };
  start_from({-center[0], -center[1]}, center);
  if (!options.expand) return warp;

  const Box all = moved({0, 0, 1.0 * size.width, 1.0 * size.height, 0}, warp.to_source);
  warp.size = {rounded(std::ceil(all.bottom) - std::floor(all.top)),
               rounded(std::ceil(all.right) - std::floor(all.left))};
  if (cosine == 0 && !options.center) warp.size = {size.width, size.height};
  start_from({(size.width - warp.size.width) / 2.0, (size.height - warp.size.height) / 2.0}, {});
  return warp;
}

FunctionPtr random_rotation(Range degrees, const RandomRotationOptions& options) {
  constexpr const char* kName = "RandomRotation";
  require_range(degrees, {-kEndless, kEndless}, kName, "degrees");
  require_warping(options.interpolation, options.fill, kName);
  require_center(options.center, kName);
  const auto draw = [=](Edits& edits, Rng& rng) {
    edits.add(rotation(uniform_in(degrees, rng), edits.size(), options));
  };
  return transform(kName,
                   {.draw = draw, .random = true, .moves = true, .keeps_size = !options.expand});
}

FunctionPtr random_affine(Range degrees, const RandomAffineOptions& options) {
  constexpr const char* kName = "RandomAffine";
  require_range(degrees, {-kEndless, kEndless}, kName, "degrees");
  for (const double share : options.translate) {
    require(share >= 0 && share <= 1, kName, "translate must be two shares from 0 to 1");
  }
  require_range(options.scale, {1e-6, 1e6}, kName, "scale");
  for (const Range shear : {options.shear_x, options.shear_y}) {
    require_range(shear, {-kEndless, kEndless}, kName, "shear");
  }
  require_warping(options.interpolation, options.fill, kName);
  require_center(options.center, kName);

  const auto draw = [=](Edits& edits, Rng& rng) {
    const Size size = edits.size();
    const auto shift = [&](double most) { return std::nearbyint(rng.uniform(-most, most)); };
    const Motion motion{
        .degrees = uniform_in(degrees, rng),
        .shift = {shift(options.translate[0] * size.width),
                  shift(options.translate[1] * size.height)},
        .scale = uniform_in(options.scale, rng),
        .shear = {uniform_in(options.shear_x, rng), uniform_in(options.shear_y, rng)},
        .center = options.center};
    edits.add(Warp{to_source(motion, size), size, options.interpolation, options.fill});
  };
  return transform(kName, {.draw = draw, .random = true, .moves = true, .keeps_size = true});
}

}  // namespace feedline::vision
