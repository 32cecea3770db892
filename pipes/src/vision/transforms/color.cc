// The transforms that change colours, and blur.

#include <string>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/colors.h"
#include "vision/distributions.h"
#include "vision/kernels/filters.h"
#include "vision/transform.h"

namespace feedline::vision {

FunctionPtr color_jitter(const ColorJitterOptions& options) {
  constexpr const char* kName = "ColorJitter";
  // A greater factor could change nothing more.
  constexpr Range kFactors{0, 1e6};
  require_range(options.brightness, kFactors, kName, "brightness");
  require_range(options.contrast, kFactors, kName, "contrast");
  require_range(options.saturation, kFactors, kName, "saturation");
  require_range(options.hue, {-0.5, 0.5}, kName, "hue");

  const auto draw = [options](Edits& edits, Rng& rng) {
    constexpr ColorJitterOptions kNoChange;
    const auto factor = [&](Range range) { return static_cast<float>(uniform_in(range, rng)); };
    std::vector<Operation> changes;
    if (options.brightness != kNoChange.brightness) {
      changes.emplace_back(MapLevels{blend_table(0, factor(options.brightness))});
    }
    if (options.contrast != kNoChange.contrast) {
      changes.emplace_back(Contrast{factor(options.contrast)});
    }
    if (options.saturation != kNoChange.saturation) {
      changes.emplace_back(Saturate{factor(options.saturation)});
    }
    if (options.hue != kNoChange.hue) {
      changes.emplace_back(ShiftHue{static_cast<int>(factor(options.hue) * 255.0)});
    }
    rng.shuffle(std::span(changes));
    for (Operation& change : changes) edits.add(std::move(change));
  };
  return transform(kName, {.draw = draw, .random = true, .keeps_size = true});
}

FunctionPtr grayscale(int channels) {
  require(channels == 1 || channels == 3, "Grayscale", "num_output_channels must be 1 or 3");
  return transform("Grayscale",
                   {.draw = adding(KeepGray{channels}), .keeps_size = true, .channels = channels});
}

FunctionPtr random_grayscale(double p) {
  return sometimes("RandomGrayscale", p, {.draw = adding(Saturate{0})});
}

FunctionPtr random_solarize(double threshold, double p) {
  require(threshold >= 0 && threshold <= 256, "RandomSolarize", "threshold must be from 0 to 256");
  require(threshold == 0 || threshold >= 1, "RandomSolarize",
          "threshold is a level from 0 to 255, and not a share of 1");
  return sometimes("RandomSolarize", p, {.draw = adding(MapLevels{solarize_table(threshold)})});
}

FunctionPtr gaussian_blur(Size kernel, Range sigma) {
  constexpr const char* kName = "GaussianBlur";
  for (const int side : {kernel.height, kernel.width}) {
    require(side % 2 == 1 && side <= kLargestKernel, kName,
            "kernel_size must be odd, and from 1 to " + std::to_string(kLargestKernel));
  }
  require_range(sigma, {0, kEndless}, kName, "sigma");
  require(sigma[0] > 0, kName, "sigma must be positive");
  const auto draw = [=](Edits& edits, Rng& rng) {
    edits.add(Blur{kernel, uniform_in(sigma, rng)});
  };
  return transform(kName, {.draw = draw, .random = true, .keeps_size = true});
}

}  // namespace feedline::vision
