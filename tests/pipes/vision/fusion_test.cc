#include <gtest/gtest.h>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/internal/channels_last.h"
#include "feedline/pipes/vision.h"
#include "pipes/vision/any_transform.h"
#include "support/jpeg_files.h"

namespace feedline::vision {
namespace {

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
  for (std::uint64_t round = 0; round < 3000; ++round) {
    const Value file = Buffer::copy_of(io::make_jpeg(io::random_recipe(rng, 90), rng()));
    std::vector<Callable> chain{decode()};
    for (auto left = rng.below(6); left > 0; --left) chain.emplace_back(any_transform(rng));
    if (round % 2 == 0) add_any_ending(chain, rng);

    const FunctionPtr fused = compose(chain);
    ASSERT_TRUE(fused->parts().empty());
    const Value result = apply_in_turn({fused}, file, round);
    ASSERT_EQ(result, apply_in_turn(chain, file, round)) << fused->traits().name << round;
    for (const Output& output : fused->traits().outputs) {
      const Tensor& image = result.as_tensor();
      const Tensor slot = Tensor::empty(output.spec.dtype, output.spec.shape);
      const Tensor view =
          image.spec() == slot.spec() && image.is_contiguous() ? slot : as_channels_last(slot);
      ASSERT_EQ(image.spec(), view.spec());
      ASSERT_EQ(image.strides(), view.strides());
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
