#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/distributions.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

constexpr const char* kResize = "Resize";

/// The size with the image's aspect ratio, rounded down.
Size fitted(Size image, std::optional<int> shorter_side, std::optional<int> max_size) {
  std::int64_t shorter = std::min(image.height, image.width);
  std::int64_t longer = std::max(image.height, image.width);
  if (shorter_side) {
    longer = longer * *shorter_side / shorter;
    shorter = *shorter_side;
  }
  if (max_size && (longer > *max_size || !shorter_side)) {
    shorter = std::max<std::int64_t>(shorter * *max_size / longer, 1);
    longer = *max_size;
  }
  if (longer > kLongestSide) {
    throw DataError(
        fmt::format("an image of {} x {} pixels would be {} long. Give Resize a max_size",
                    image.width, image.height, longer));
  }
  const Size landscape(static_cast<int>(shorter), static_cast<int>(longer));
  return image.width > image.height ? landscape : Size(landscape.width, landscape.height);
}

}  // namespace

FunctionPtr resize(std::optional<int> shorter_side, const ResizeOptions& options) {
  require(shorter_side || options.max_size, kResize, "give a size, a max_size or both");
  require_size({shorter_side.value_or(1), options.max_size.value_or(1)}, kResize);
  require(!shorter_side || !options.max_size || *options.max_size > *shorter_side, kResize,
          "max_size must be greater than size");
  const auto draw = [=](Edits& edits, Rng& /*rng*/) {
    edits.add(Resize{fitted(edits.size(), shorter_side, options.max_size),
                     {options.interpolation, options.antialias}});
  };
  return transform(kResize, {.draw = draw, .moves = true});
}

FunctionPtr resize(int height, int width, const ResizeOptions& options) {
  const Size size(height, width);
  require_size(size, kResize);
  require(!options.max_size, kResize, "max_size needs size to be one number, the shorter side");
  const auto draw = [=](Edits& edits, Rng& /*rng*/) {
    edits.add(Resize{size, {options.interpolation, options.antialias}});
  };
  return transform(kResize, {.draw = draw, .moves = true, .size = size});
}

FunctionPtr scale_jitter(Size target, const ScaleJitterOptions& options) {
  constexpr const char* kName = "ScaleJitter";
  require_size(target, kName);
  require_range(options.scale, {0, kEndless}, kName, "scale_range");
  require(options.scale[1] > 0, kName, "scale_range must be positive");
  const auto draw = [=](Edits& edits, Rng& rng) {
    const auto [height, width] = edits.size();
    // In float32, as in torchvision, which decides the side that just meets the target.
    const auto fit =
        static_cast<float>(std::min(1.0 * target.height / height, 1.0 * target.width / width));
    const float factor = fit * static_cast<float>(uniform_in(options.scale, rng));
    const auto scaled = [&](int side) {
      return static_cast<int>(std::clamp<float>(static_cast<float>(side) * factor, 1, 0x1p30F));
    };
    edits.add(Resize{{scaled(height), scaled(width)}, {options.interpolation, options.antialias}});
  };
  return transform(kName, {.draw = draw, .random = true, .moves = true});
}

}  // namespace feedline::vision
