// The transforms that choose among a fixed set of effects.

#include <cmath>
#include <numbers>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/colors.h"
#include "vision/transform.h"
#include "vision/transforms/policies.h"
#include "vision/transforms/warps.h"

namespace feedline::vision {
namespace {

using policies::Effect;

/// How strong each effect is in the last bin. In the first, it does nothing.
struct Strongest {
  double shear;
  Point shift;  ///< in pixels
  double degrees;
  double enhancement;  ///< added to or taken from a factor of 1
  int lost_bits;
};

Strongest usual_strength(Size size) {
  constexpr double kShare = 150.0 / 331;
  return {0.3, {kShare * size.width, kShare * size.height}, 30, 0.9, 4};
}

constexpr Strongest kWideStrength{0.99, {32, 32}, 135, 0.99, 6};

struct Bin {
  /// Its value among evenly spaced ones. They are float32 and counted from the nearer end, as
  /// torch's are, since a shift or a threshold that falls on a whole number depends on the last
  /// bit.
  double between(double first, double last) const {
    const auto [from, to] = std::pair(static_cast<float>(first), static_cast<float>(last));
    const float step = (to - from) / static_cast<float>(count - 1);
    if (index < count / 2) return std::fma(step, static_cast<float>(index), from);
    return std::fma(-step, static_cast<float>(count - 1 - index), to);
  }

  int index;
  int count;
};

void add_effect(Effect effect, Bin bin, const Strongest& most, const AugmentOptions& options,
                Edits& edits, Rng& rng) {
  const auto either_way = [&](double last) {
    return bin.between(0, last) * (rng.below(2) == 0 ? 1 : -1);
  };
  const auto factor = [&] { return static_cast<float>(1 + either_way(most.enhancement)); };
  const auto shear = [&] { return std::atan(either_way(most.shear)) * (180 / std::numbers::pi); };
  const auto move = [&](const Motion& motion, Interpolation interpolation) {
    edits.add(Warp{to_source(motion, edits.size()), edits.size(), interpolation, options.fill});
  };
  switch (effect) {
    case Effect::kIdentity:
      return;
    case Effect::kShearX:
      return move({.shear = {shear(), 0}, .center = Point{}}, options.interpolation);
    case Effect::kShearY:
      return move({.shear = {0, shear()}, .center = Point{}}, options.interpolation);
    // Every filter gives the same for a shift by whole pixels.
    case Effect::kTranslateX:
      return move({.shift = {std::trunc(either_way(most.shift[0])), 0}}, Interpolation::kNearest);
    case Effect::kTranslateY:
      return move({.shift = {0, std::trunc(either_way(most.shift[1]))}}, Interpolation::kNearest);
    case Effect::kRotate:
      return edits.add(rotation(either_way(most.degrees), edits.size(),
                                {.interpolation = options.interpolation, .fill = options.fill}));
    case Effect::kBrightness:
      return edits.add(MapLevels{blend_table(0, factor())});
    case Effect::kColor:
      return edits.add(Saturate{factor()});
    case Effect::kContrast:
      return edits.add(Contrast{factor()});
    case Effect::kSharpness:
      return edits.add(Sharpen{factor()});
    case Effect::kPosterize: {
      const auto bins_per_bit = static_cast<float>((bin.count - 1.0) / most.lost_bits);
      const float bits = std::nearbyint(8 - static_cast<float>(bin.index) / bins_per_bit);
      return edits.add(MapLevels{posterize_table(static_cast<int>(bits))});
    }
    case Effect::kSolarize:
      return edits.add(MapLevels{solarize_table(255 * bin.between(1, 0))});
    case Effect::kAutoContrast:
      return edits.add(AutoContrast{});
    case Effect::kEqualize:
      return edits.add(Equalize{});
    case Effect::kInvert:
      return edits.add(MapLevels{solarize_table(0)});
  }
}

Effect any_effect(Rng& rng) { return static_cast<Effect>(rng.below(Effect::kInvert)); }

FunctionPtr augmenting(const char* name, int bins, const AugmentOptions& options,
                       std::function<void(Edits&, Rng&)> draw) {
  require(bins >= 2, name, "num_magnitude_bins must be at least 2");
  require_warping(options.interpolation, options.fill, name);
  return transform(name,
                   {.draw = std::move(draw), .random = true, .moves = true, .keeps_size = true});
}

}  // namespace

FunctionPtr rand_augment(int count, int magnitude, int bins, const AugmentOptions& options) {
  constexpr const char* kName = "RandAugment";
  require(count >= 0, kName, "num_ops must not be negative");
  require(magnitude >= 0 && magnitude < bins, kName,
          "magnitude must be from 0 to num_magnitude_bins - 1");
  return augmenting(kName, bins, options, [=](Edits& edits, Rng& rng) {
    for (int i = 0; i < count; ++i) {
      add_effect(any_effect(rng), {magnitude, bins}, usual_strength(edits.size()), options, edits,
                 rng);
    }
  });
}

FunctionPtr trivial_augment_wide(int bins, const AugmentOptions& options) {
  return augmenting("TrivialAugmentWide", bins, options, [=](Edits& edits, Rng& rng) {
    const Bin bin{static_cast<int>(rng.below(bins)), bins};
    add_effect(any_effect(rng), bin, kWideStrength, options, edits, rng);
  });
}

FunctionPtr auto_augment(AutoAugmentPolicy policy, const AugmentOptions& options) {
  const policies::Policy* pairs = policy == AutoAugmentPolicy::kImageNet  ? &policies::kImageNet
                                  : policy == AutoAugmentPolicy::kCifar10 ? &policies::kCifar10
                                                                          : &policies::kSvhn;
  return augmenting("AutoAugment", policies::kBins, options, [=](Edits& edits, Rng& rng) {
    for (const auto& [effect, p, bin] : (*pairs)[rng.below(pairs->size())]) {
      if (rng.uniform() >= p) continue;
      add_effect(effect, {bin, policies::kBins}, usual_strength(edits.size()), options, edits, rng);
    }
  });
}

}  // namespace feedline::vision
