#include <gtest/gtest.h>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"
#include "support/jpeg_files.h"

namespace feedline::vision {
namespace {

FunctionPtr any_geometry(Rng& rng) {
  const auto below = [&](int bound) { return static_cast<int>(rng.below(bound)); };
  const Size size(1 + below(80), 1 + below(80));
  const auto interpolation = static_cast<Interpolation>(below(6));
  switch (below(6)) {
    case 0:
      return resize(size.height, {.interpolation = interpolation, .max_size = 100});
    case 1:
      return resize(size.height, size.width, {.interpolation = interpolation, .antialias = false});
    case 2:
      return center_crop(size);
    case 3:
      return random_crop(size, {.padding = {below(2), 0},
                                .pad_if_needed = true,
                                .padding_mode = static_cast<PaddingMode>(below(4))});
    case 4:
      return random_resized_crop(size, {.interpolation = interpolation});
    default:
      return random_horizontal_flip();
  }
}

/// Applies each function by itself, with the streams that a plan would give it.
Value apply_in_turn(const std::vector<Callable>& functions, Value value, std::uint64_t sample) {
  Call::Setting setting{.key = 7};
  for (const Callable& function : functions) {
    Call call(setting, sample);
    value = function.get()->apply(std::move(value), call);
    setting.first_stream += function.get()->traits().streams;
  }
  return value;
}

TEST(Fusion, NeverChangesAResult) {
  Rng rng(1);
  for (std::uint64_t round = 0; round < 1500; ++round) {
    const Value file = Buffer::copy_of(io::make_jpeg(io::random_recipe(rng, 90), rng()));
    std::vector<Callable> chain{decode()};
    for (auto left = rng.below(5); left > 0; --left) chain.emplace_back(any_geometry(rng));
    if (round % 2 == 0) chain.emplace_back(normalize({0.4, 0.5, 0.6}, {0.2}));

    const FunctionPtr fused = compose(chain);
    ASSERT_TRUE(fused->parts().empty());
    const Value result = apply_in_turn({fused}, file, round);
    ASSERT_EQ(result, apply_in_turn(chain, file, round)) << fused->traits().name << round;
    for (const Output& output : fused->traits().outputs) {
      ASSERT_EQ(result.as_tensor().spec(), output.spec);
    }
  }
}

TEST(Fusion, WritesTheTrainingRecipeStraightIntoItsSlot) {
  const FunctionPtr fused = compose(
      {decode(), random_resized_crop({20, 30}), random_horizontal_flip(), normalize({0.5}, {0.5})});
  ASSERT_EQ(fused->traits().outputs.size(), 1U);
  ASSERT_EQ(fused->traits().outputs[0].spec, (TensorSpec{DType::kFloat32, {3, 20, 30}}));
  EXPECT_EQ(fused->traits().streams, 2U);

  const OutputSlot slot{Tensor::empty(DType::kFloat32, {3, 20, 30})};
  const Call::Setting setting;
  Call call(setting, 0, {&slot, 1});
  const Value result = fused->apply(Buffer::copy_of(io::make_jpeg({})), call);
  EXPECT_EQ(result.as_tensor().data<float>(), slot.tensor.data<float>());
}

TEST(Fusion, StopsAtAUsersFunction) {
  const auto same = [](Value value) { return value; };
  const FunctionPtr inner = compose({resize(8), same, center_crop(4)});
  const auto parts = compose({decode(), inner, random_horizontal_flip()})->parts();
  ASSERT_EQ(parts.size(), 3U);
  EXPECT_EQ(parts[0]->traits().name, "Decode+Resize");
  EXPECT_EQ(parts[2]->traits().name, "CenterCrop+RandomHorizontalFlip");
}

}  // namespace
}  // namespace feedline::vision
