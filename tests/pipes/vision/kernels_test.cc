#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"
#include "pipes/vision/any_transform.h"

namespace feedline::vision {
namespace {

void expect_same_on_every_instruction_set(const Function& function, const Value& input, int round) {
  const auto result = [&] {
    const Call::Setting setting;
    Call call(setting, round);
    return function.apply(input, call);
  };
  const Value expected = result();
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(result(), expected) << function.traits().name << " on " << hwy::TargetName(target)
                                  << " in round " << round;
  }
  hwy::SetSupportedTargetsForTest(0);
}

Tensor random_bits(DType dtype, Shape shape, Rng& rng) {
  Tensor tensor = Tensor::empty(dtype, std::move(shape));
  for (std::byte& byte : tensor.storage().span()) byte = static_cast<std::byte>(rng());
  return tensor;
}

TEST(Kernels, AugmentAlikeOnEveryInstructionSet) {
  Rng rng(2);
  const auto upto = [&](int most) { return 1 + static_cast<int>(rng.below(most)); };
  for (int round = 0; round < 600; ++round) {
    std::vector<Callable> chain{any_transform(rng)};
    if (round % 3 == 0) add_any_ending(chain, rng);
    const Tensor image =
        random_bits(DType::kUInt8, {round % 2 == 0 ? 3 : upto(4), upto(50), upto(50)}, rng);
    expect_same_on_every_instruction_set(*compose(chain), image, round);
  }
}

TEST(Kernels, MixAlikeOnEveryInstructionSet) {
  Rng rng(3);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32}) {
    const Tensor images = random_bits(dtype, {2, 3, 41, 37}, rng);
    // The sign of a NaN may depend on the processor. With this bit clear, every number is finite.
    for (std::size_t i = 1; i < images.nbytes(); i += 2)
      images.storage().data()[i] &= std::byte{0xbf};
    const Dict batch{{"image", images}, {"label", Tensor::of<std::int64_t>({0, 2})}};
    expect_same_on_every_instruction_set(*mix_up(3), batch, 0);
  }
}

TEST(Kernels, ResizeAlikeOnEveryInstructionSet) {
  Rng rng(1);
  const auto side = [&] { return 1 + static_cast<int>(rng.below(2U << rng.below(8))); };
  for (int round = 0; round < 400; ++round) {
    const Tensor image = random_bits(DType::kUInt8, {2, side(), side()}, rng);
    std::vector<Callable> transforms{
        resize(side(), side(),
               {.interpolation = static_cast<Interpolation>(rng.below(6)),
                .antialias = rng.below(4) != 0}),
        random_horizontal_flip(round % 2)};
    if (round % 3 == 0) transforms.emplace_back(normalize({0.4, 0.5}, {0.2, 0.3}));
    expect_same_on_every_instruction_set(*compose(transforms), image, round);
  }
}

}  // namespace
}  // namespace feedline::vision
