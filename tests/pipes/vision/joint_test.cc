#include <gtest/gtest.h>

#include <algorithm>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"

namespace feedline::vision {
namespace {

/// How far the centre of a pixel lies inside the box. It is negative outside.
double depth_in(const float* box, int y, int x) {
  return std::min({x + 0.5 - box[0], box[2] - (x + 0.5), y + 0.5 - box[1], box[3] - (y + 0.5)});
}

Tensor painted(const float* box, std::uint8_t value) {
  Tensor plane = Tensor::empty(DType::kUInt8, {1, 64, 90});
  for (int i = 0; i < 64 * 90; ++i) {
    plane.data<std::uint8_t>()[i] = depth_in(box, i / 90, i % 90) > 0 ? value : 0;
  }
  return plane;
}

TEST(Joint, KeepsAnImageItsMaskAndItsBoxInStep) {
  constexpr std::uint8_t kClass = 7;
  const FunctionPtr recipe =
      joint(compose({random_crop({60, 80}, {.padding = {9, 3}}), random_horizontal_flip(),
                     random_resized_crop({40, 50}, {.scale = {0.5, 1}}), center_crop({44, 46}),
                     normalize({0.5}, {0.5})}),
            {.masks = {"mask"}, .boxes = "boxes"});
  const Tensor original = Tensor::of<float>({20, 25, 50, 45});
  const Dict sample{{"image", painted(original.data<float>(), 255)},
                    {"mask", painted(original.data<float>(), kClass)},
                    {"boxes", List{original}}};
  const Call::Setting setting{.key = 3};
  for (std::uint64_t occurrence = 0; occurrence < 50; ++occurrence) {
    Call call(setting, occurrence);
    const Value result = recipe->apply(sample, call);
    const Tensor& image = result["image"].as_tensor();
    const Tensor& mask = result["mask"].as_tensor();
    ASSERT_EQ(result["boxes"].as_tensor().shape(), (Shape{1, 4}));
    const float* box = result["boxes"].as_tensor().data<float>();

    ASSERT_EQ(mask.shape(), image.shape());
    ASSERT_GT(box[2] - box[0], 3);
    for (int i = 0; i < 44 * 46; ++i) {
      const double depth = depth_in(box, i / 46, i % 46);
      if (std::abs(depth) < 0.01) continue;
      ASSERT_EQ(mask.data<std::uint8_t>()[i], depth > 0 ? kClass : 0) << occurrence;
      // The image's filter blurs the edge by a pixel.
      if (std::abs(depth) < 1.5) continue;
      ASSERT_NEAR(image.data<float>()[i], depth > 0 ? 1 : -1, 1e-5) << occurrence;
    }
  }
}

TEST(Joint, AndViewsWriteStraightIntoTheirSlots) {
  const FunctionPtr crop =
      compose({random_crop(8), normalize({0, 0, 0}, {1}, {DType::kFloat16, true})});
  const Tensor image = Tensor::empty(DType::kUInt8, {3, 9, 9});
  std::ranges::fill(image.values<std::uint8_t>(), 1);
  for (const auto& [function, input] :
       {std::pair<FunctionPtr, Value>{joint(crop), Dict{{"image", image}}},
        {views({crop, crop}), image}}) {
    std::vector<OutputSlot> slots;
    for (const auto& [spec, column] : function->traits().outputs) {
      slots.push_back({Tensor::empty(spec.dtype, spec.shape), column});
    }
    ASSERT_EQ(slots.size(), input.is(Value::Kind::kDict) ? 1U : 2U);
    const Call::Setting setting;
    Call call(setting, 0, slots);
    const Value result = function->apply(input, call);
    for (const auto& [tensor, column] : slots) {
      EXPECT_EQ(result[column].as_tensor().storage().data(), tensor.storage().data());
    }
  }
}

}  // namespace
}  // namespace feedline::vision
