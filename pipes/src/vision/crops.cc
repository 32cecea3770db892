#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// Rounds as Python does: a half goes to the even side.
int rounded(double x) { return static_cast<int>(std::nearbyint(std::min<double>(x, 1 << 30))); }

/// How far the image falls short of `size`.
Size shortfall(Size image, Size size) {
  return {std::max(size.height - image.height, 0), std::max(size.width - image.width, 0)};
}

Crop placed_at_random(Size image, Size size, Rng& rng) {
  const auto top = static_cast<int>(rng.below(image.height - size.height + 1));
  const auto left = static_cast<int>(rng.below(image.width - size.width + 1));
  return {{top, left, size.height, size.width}};
}

/// Ten tries for a region of random area and shape, then the largest central one of allowed shape.
Crop random_region(Size image, const RandomResizedCropOptions& options, Rng& rng) {
  const double height = image.height;
  const double width = image.width;
  const auto [narrowest, widest] = options.ratio;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = height * width * rng.uniform(options.scale[0], options.scale[1]);
    const double ratio = std::exp(rng.uniform(std::log(narrowest), std::log(widest)));
    const Size size(rounded(std::sqrt(area / ratio)), rounded(std::sqrt(area * ratio)));
    if (size.height > 0 && size.height <= height && size.width > 0 && size.width <= width) {
      return placed_at_random(image, size, rng);
    }
  }
  Size size = image;
  if (width / height < narrowest) size.height = std::max(rounded(width / narrowest), 1);
  if (width / height > widest) size.width = std::max(rounded(height * widest), 1);
  return {
      {(image.height - size.height) / 2, (image.width - size.width) / 2, size.height, size.width}};
}

}  // namespace

FunctionPtr center_crop(Size size) {
  require_size(size, "CenterCrop");
  const auto draw = [size](Edits& edits, Rng& /*rng*/) {
    const auto [rows, columns] = shortfall(edits.size(), size);
    edits.add(Pad{columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2});
    const auto [height, width] = edits.size();
    edits.add(Crop{{rounded((height - size.height) / 2.0), rounded((width - size.width) / 2.0),
                    size.height, size.width}});
  };
  return transform("CenterCrop", {.draw = draw, .size = size});
}

FunctionPtr random_crop(Size size, const RandomCropOptions& options) {
  constexpr const char* kName = "RandomCrop";
  const auto all_within = [](const std::vector<int>& values, int most) {
    return std::ranges::all_of(values, [&](int value) { return value >= 0 && value <= most; });
  };
  require_size(size, kName);
  require(options.padding.size() <= 2 || options.padding.size() == 4, kName,
          "padding must have 1, 2 or 4 values");
  require(all_within(options.padding, kLongestSide), kName, "padding is negative or too large");
  require(!options.fill.empty() && all_within(options.fill, 255), kName,
          "fill must be from 0 to 255");

  const auto draw = [size, options](Edits& edits, Rng& rng) {
    const std::vector<int>& sides = options.padding;
    const auto side = [&](std::size_t i) { return sides.empty() ? 0 : sides[i % sides.size()]; };
    edits.add(Pad{side(0), side(1), side(2), side(3), options.padding_mode, options.fill});
    const Size image = edits.size();
    const auto [rows, columns] = shortfall(image, size);
    if ((rows > 0 || columns > 0) && !options.pad_if_needed) {
      throw DataError(
          fmt::format("the image has {} x {} pixels, too few for a crop of {} x {}. Resize it "
                      "first, or pass pad_if_needed to RandomCrop",
                      image.width, image.height, size.width, size.height));
    }
    edits.add(Pad{columns, rows, columns, rows, options.padding_mode, options.fill});
    edits.add(placed_at_random(edits.size(), size, rng));
  };
  return transform(kName, {.draw = draw, .random = true, .size = size});
}

FunctionPtr random_resized_crop(Size size, const RandomResizedCropOptions& options) {
  constexpr const char* kName = "RandomResizedCrop";
  const auto is_range = [](const std::array<double, 2>& range) {
    return range[0] >= 0 && range[0] <= range[1] && range[1] > 0 && std::isfinite(range[1]);
  };
  require_size(size, kName);
  require(is_range(options.scale), kName, "scale must be (min, max), with 0 <= min <= max");
  require(is_range(options.ratio) && options.ratio[0] > 0, kName,
          "ratio must be (min, max), with 0 < min <= max");

  const auto draw = [size, options](Edits& edits, Rng& rng) {
    edits.add(random_region(edits.size(), options, rng));
    edits.add(Resize{size, {options.interpolation, options.antialias}});
  };
  return transform(kName, {.draw = draw, .random = true, .size = size});
}

}  // namespace feedline::vision
