#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

constexpr const char* kName = "Resize";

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
  require(shorter_side || options.max_size, kName, "give a size, a max_size or both");
  require_size({shorter_side.value_or(1), options.max_size.value_or(1)}, kName);
  require(!shorter_side || !options.max_size || *options.max_size > *shorter_side, kName,
          "max_size must be greater than size");
  const auto draw = [=](Edits& edits, Rng& /*rng*/) {
    edits.add(Resize{fitted(edits.size(), shorter_side, options.max_size),
                     {options.interpolation, options.antialias}});
  };
  return transform(kName, {.draw = draw});
}

FunctionPtr resize(int height, int width, const ResizeOptions& options) {
  const Size size(height, width);
  require_size(size, kName);
  require(!options.max_size, kName, "max_size needs size to be one number, the shorter side");
  const auto draw = [=](Edits& edits, Rng& /*rng*/) {
    edits.add(Resize{size, {options.interpolation, options.antialias}});
  };
  return transform(kName, {.draw = draw, .size = size});
}

}  // namespace feedline::vision
