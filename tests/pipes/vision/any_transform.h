#pragma once

#include <functional>
#include <vector>

#include "feedline/pipes/vision.h"

namespace feedline::vision {

/// One of the transforms from bytes to bytes, with random arguments.
inline FunctionPtr any_transform(Rng& rng) {
  const auto below = [&](int bound) { return static_cast<int>(rng.below(bound)); };
  const Size size{1 + below(80), 1 + below(80)};
  const auto filter = static_cast<Interpolation>(below(6));
  const auto warping = static_cast<Interpolation>(2 * below(3));
  const auto mode = static_cast<PaddingMode>(below(2) * below(4));
  const std::vector<std::function<FunctionPtr()>> makers{
      [&] { return resize(size.height, {.interpolation = filter, .max_size = 100}); },
      [&] {
        return resize(size.height, size.width, {.interpolation = filter, .antialias = false});
      },
      [&] { return center_crop(size); },
      [&] {
        return random_crop(size,
                           {.padding = {below(2), 0}, .pad_if_needed = true, .padding_mode = mode});
      },
      [&] { return random_resized_crop(size, {.interpolation = filter}); },
      [&] { return random_horizontal_flip(); },
      [&] { return random_vertical_flip(); },
      [&] { return pad({below(30), below(30)}, {.fill = {{9}}, .mode = mode}); },
      [&] { return scale_jitter(size, {.interpolation = filter}); },
      [&] { return random_rotation({-180, 180}, {warping, below(2) == 0}); },
      [&] {
        return random_affine(
            {0, 20}, {.translate = {0.2, 0.2}, .scale = {0.5, 2}, .interpolation = warping});
      },
      [&] { return color_jitter({{0.5, 1.5}, {0.5, 1.5}, {0.5, 1.5}, {-0.5, 0.5}}); },
      [&] { return color_jitter({.brightness = {0.5, 1.5}}); },
      [&] { return grayscale(1 + 2 * below(2)); },
      [&] { return random_grayscale(0.5); },
      [&] { return random_solarize(100); },
      [&] { return gaussian_blur({1 + 2 * below(12), 1 + 2 * below(12)}); },
      [&] { return rand_augment(3, below(31), 31, {warping}); },
      [&] { return trivial_augment_wide(); },
      [&] { return auto_augment(static_cast<AutoAugmentPolicy>(below(3))); },
      [&] { return random_erasing({.value = {200}}); },
      [&] { return random_apply({any_transform(rng), any_transform(rng)}); },
      [&] { return random_choice({any_transform(rng), any_transform(rng)}); },
  };
  return makers[rng.below(makers.size())]();
}

/// Normalize with a random type and layout, and perhaps erasing after it.
inline void add_any_ending(std::vector<Callable>& chain, Rng& rng) {
  const DType types[] = {DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  chain.emplace_back(normalize({0.4}, {0.2}, {types[rng.below(4)], rng.below(3) == 0}));
  if (rng.below(2) == 0) chain.emplace_back(random_erasing({.value = {}}));
}

}  // namespace feedline::vision
