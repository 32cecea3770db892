#include <algorithm>
#include <cmath>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/distributions.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// How often a least overlap is drawn for one image, where none of them can be met.
constexpr int kMostRounds = 100;

bool holds_center(const Crop& crop, const Box& box) {
  const double x = (box.left + box.right) / 2 - crop.left;
  const double y = (box.top + box.bottom) / 2 - crop.top;
  return x > 0 && x < crop.width && y > 0 && y < crop.height;
}

/// The intersection over the union, for a box whose centre is inside the crop.
double overlap(const Crop& crop, const Box& box) {
  const double shared =
      (std::min<double>(box.right, crop.left + crop.width) -
       std::max<double>(box.left, crop.left)) *
      (std::min<double>(box.bottom, crop.top + crop.height) - std::max<double>(box.top, crop.top));
  const double own = (box.right - box.left) * (box.bottom - box.top);
  return shared / (own + 1.0 * crop.width * crop.height - shared);
}

std::optional<Crop> try_crop(Size image, const RandomIoUCropOptions& options, Rng& rng) {
  const auto width = static_cast<int>(image.width * uniform_in(options.scale, rng));
  const auto height = static_cast<int>(image.height * uniform_in(options.scale, rng));
  if (width == 0 || height == 0) return std::nullopt;
  const double ratio = static_cast<double>(width) / height;
  if (ratio < options.ratio[0] || ratio > options.ratio[1]) return std::nullopt;
  const auto left = static_cast<int>((image.width - width) * rng.uniform());
  const auto top = static_cast<int>((image.height - height) * rng.uniform());
  return Crop{{top, left, height, width}};
}

}  // namespace

FunctionPtr random_iou_crop(const RandomIoUCropOptions& options) {
  constexpr const char* kName = "RandomIoUCrop";
  require_range(options.scale, {0, 1}, kName, "(min_scale, max_scale)");
  require_range(options.ratio, {0, kEndless}, kName, "(min_aspect_ratio, max_aspect_ratio)");
  require(!options.overlaps.empty() &&
              std::ranges::all_of(options.overlaps, [](double x) { return x >= 0; }),
          kName, "sampler_options must hold one overlap or more, and none that is negative");
  require(options.trials > 0, kName, "trials must be positive");

  const auto draw = [options](Edits& edits, Rng& rng) {
    Boxes* boxes = edits.boxes();
    if (boxes == nullptr) {
      throw TypeError("RandomIoUCrop needs the sample's boxes. Put it in a Joint that names them");
    }
    for (int round = 0; round < kMostRounds && !boxes->empty(); ++round) {
      const double least = options.overlaps[rng.below(options.overlaps.size())];
      if (least >= 1) return;
      for (int trial = 0; trial < options.trials; ++trial) {
        const std::optional<Crop> crop = try_crop(edits.size(), options, rng);
        const auto suffices = [&](const Box& box) {
          return holds_center(*crop, box) && overlap(*crop, box) >= least;
        };
        if (!crop || std::ranges::none_of(*boxes, suffices)) continue;
        std::erase_if(*boxes, [&](const Box& box) { return !holds_center(*crop, box); });
        return edits.add(*crop);
      }
    }
  };
  return transform(kName, {.draw = draw, .random = true, .moves = true});
}

}  // namespace feedline::vision
