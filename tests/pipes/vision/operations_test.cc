#include "vision/operations.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "vision/lazy_image.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// Follows an image's geometry without its pixels.
struct Box {
  void operator()(const Crop& crop) {
    left = std::clamp<double>(left - crop.left, 0, crop.width);
    right = std::clamp<double>(right - crop.left, 0, crop.width);
    top = std::clamp<double>(top - crop.top, 0, crop.height);
    bottom = std::clamp<double>(bottom - crop.top, 0, crop.height);
  }
  void operator()(const Resize& resize) {
    for (double* x : {&left, &right}) *x = *x * resize.size.width / canvas.width;
    for (double* y : {&top, &bottom}) *y = *y * resize.size.height / canvas.height;
  }
  void operator()(Mirror /*mirror*/) {
    left = canvas.width - std::exchange(right, canvas.width - left);
  }
  void operator()(const Pad& pad) {
    for (double* x : {&left, &right}) *x += pad.left;
    for (double* y : {&top, &bottom}) *y += pad.top;
  }
  void operator()(const Normalize& /*normalize*/) {}

  /// How far the centre of a pixel lies inside the box. It is negative outside.
  double depth(int y, int x) const {
    return std::min({x + 0.5 - left, right - x - 0.5, y + 0.5 - top, bottom - y - 0.5});
  }

  Size canvas;
  double left, top, right, bottom;
};

Tensor painted(const Box& box, std::uint8_t value) {
  Tensor plane = Tensor::empty(DType::kUInt8, {1, box.canvas.height, box.canvas.width});
  auto* pixel = plane.data<std::uint8_t>();
  for (int y = 0; y < box.canvas.height; ++y) {
    for (int x = 0; x < box.canvas.width; ++x) *pixel++ = box.depth(y, x) > 0 ? value : 0;
  }
  return plane;
}

/// A mask's values are classes, which must be neither blended nor normalised.
Tensor edited_mask(const Tensor& classes, const Edits& edits) {
  LazyImage mask(classes);
  for (Operation operation : edits.operations()) {
    if (auto* resize = std::get_if<Resize>(&operation)) resize->filter = {Interpolation::kNearest};
    if (!std::holds_alternative<Normalize>(operation)) mask.apply(operation);
  }
  Tensor result = Tensor::empty(mask.spec().dtype, mask.spec().shape);
  mask.render(result);
  return result;
}

TEST(Operations, KeepAnImageItsMaskAndItsBoxInStep) {
  constexpr std::uint8_t kClass = 7;
  const FunctionPtr recipe =
      compose({random_crop({60, 80}, {.padding = {9, 3}}), random_horizontal_flip(),
               random_resized_crop({40, 50}, {.scale = {0.5, 1}}), center_crop({44, 46}),
               normalize({0.5}, {0.5})});
  const Box original{.canvas = {64, 90}, .left = 20, .top = 25, .right = 50, .bottom = 45};
  const Call::Setting setting{.key = 3};
  for (std::uint64_t sample = 0; sample < 50; ++sample) {
    Call call(setting, sample);
    const Tensor image = recipe->apply(painted(original, 255), call).as_tensor();
    const Edits edits = dynamic_cast<const Transform&>(*recipe).draw(original.canvas, call);
    const Tensor mask = edited_mask(painted(original, kClass), edits);
    Box box = original;
    for (const Operation& operation : edits.operations()) {
      std::visit(box, operation);
      box.canvas = size_after(operation, box.canvas);
    }

    ASSERT_EQ(mask.shape(), image.shape());
    ASSERT_GT(box.right - box.left, 3);
    for (int i = 0; i < 44 * 46; ++i) {
      const double depth = box.depth(i / 46, i % 46);
      if (std::abs(depth) < 0.01) continue;
      ASSERT_EQ(mask.data<std::uint8_t>()[i], depth > 0 ? kClass : 0) << sample;
      // The image's filter blurs the edge by a pixel.
      if (std::abs(depth) < 1.5) continue;
      ASSERT_NEAR(image.data<float>()[i], depth > 0 ? 1 : -1, 1e-5) << sample;
    }
  }
}

}  // namespace
}  // namespace feedline::vision
