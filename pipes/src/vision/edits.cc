#include "vision/edits.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::vision {
namespace {

/// A box that is thinner is empty. In float32, its two sides might be equal.
constexpr double kThinnestBox = 1e-3;

Matrix scaling(double x, double y, double right, double down) {
  return {{{x, 0, right}, {0, y, down}}};
}

// Where each operation takes the points of an image of `size`.

Matrix motion(const Crop& crop, Size /*size*/) { return scaling(1, 1, -crop.left, -crop.top); }
Matrix motion(const Pad& pad, Size /*size*/) { return scaling(1, 1, pad.left, pad.top); }
Matrix motion(const Warp& warp, Size /*size*/) { return inverse(warp.to_source); }

Matrix motion(const Resize& resize, Size size) {
  return scaling(static_cast<double>(resize.size.width) / size.width,
                 static_cast<double>(resize.size.height) / size.height, 0, 0);
}

Matrix motion(Mirror mirror, Size size) {
  return mirror.vertical ? scaling(1, -1, 0, size.height) : scaling(-1, 1, size.width, 0);
}

}  // namespace

Edits::Edits(Size size, std::optional<Boxes> boxes)
    : original_size_(size), size_(size), boxes_(std::move(boxes)) {
  if (boxes_) clamp_boxes();
}

void Edits::add(Operation operation) {
  if (const auto* geometry = std::get_if<Geometry>(&operation)) {
    const Size before = std::exchange(size_, size_after(*geometry, size_));
    if (std::max(size_.height, size_.width) > kLongestSide) {
      throw DataError(
          fmt::format("an image of {} x {} pixels would grow to {} x {}, which is too large",
                      before.width, before.height, size_.width, size_.height));
    }
    if (boxes_) {
      const Matrix matrix =
          std::visit([&](const auto& move) { return motion(move, before); }, *geometry);
      for (Box& box : *boxes_) box = moved(box, matrix);
      clamp_boxes();
    }
  }
  operations_.push_back(std::move(operation));
}

void Edits::clamp_boxes() {
  for (Box& box : *boxes_) {
    for (double* x : {&box.left, &box.right}) *x = std::clamp<double>(*x, 0, size_.width);
    for (double* y : {&box.top, &box.bottom}) *y = std::clamp<double>(*y, 0, size_.height);
  }
  std::erase_if(*boxes_, [](const Box& box) {
    return std::min(box.right - box.left, box.bottom - box.top) < kThinnestBox;
  });
}

void require_fits(const Fill& fill, std::int64_t channels) {
  if (fill.image.size() == 1 || std::ssize(fill.image) == channels) return;
  throw DataError(fmt::format("fill has {} values, but the image has {} channel(s)",
                              fill.image.size(), channels));
}

void require_fits(const Normalize& normalize, std::int64_t channels) {
  if (normalize.affines.size() == 1 || std::ssize(normalize.affines) == channels) return;
  throw DataError(fmt::format("Normalize has {} means, but the image has {} channel(s)",
                              normalize.affines.size(), channels));
}

Matrix inverse(const Matrix& matrix) {
  const auto [a, b, right] = matrix[0];
  const auto [c, d, down] = matrix[1];
  const double determinant = a * d - b * c;
  Matrix result{{{d / determinant, -b / determinant, 0}, {-c / determinant, a / determinant, 0}}};
  for (auto& row : result) row[2] = -(row[0] * right + row[1] * down);
  return result;
}

Box moved(const Box& box, const Matrix& matrix) {
  constexpr double kFar = std::numeric_limits<double>::infinity();
  Box result{kFar, kFar, -kFar, -kFar, box.index};
  for (const double x : {box.left, box.right}) {
    for (const double y : {box.top, box.bottom}) {
      const auto [new_x, new_y] = transformed({x, y}, matrix);
      result = {std::min(result.left, new_x), std::min(result.top, new_y),
                std::max(result.right, new_x), std::max(result.bottom, new_y), box.index};
    }
  }
  return result;
}

}  // namespace feedline::vision
