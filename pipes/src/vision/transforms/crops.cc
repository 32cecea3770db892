// The transforms that cut, pad or erase a rectangle.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/distributions.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// How far the image falls short of `size`.
Size shortfall(Size image, Size size) {
  return {std::max(size.height - image.height, 0), std::max(size.width - image.width, 0)};
}

Crop placed_at_random(Size image, Size size, Rng& rng) {
  const auto top = static_cast<int>(rng.below(image.height - size.height + 1));
  const auto left = static_cast<int>(rng.below(image.width - size.width + 1));
  return {{top, left, size.height, size.width}};
}

/// A size whose share of the image's area is in `scale`, and whose width over height is in `ratio`.
Size random_size(Size image, Range scale, Range ratio, Rng& rng) {
  const double pixels = 1.0 * image.height * image.width * uniform_in(scale, rng);
  const double shape = std::exp(rng.uniform(std::log(ratio[0]), std::log(ratio[1])));
  return {rounded(std::sqrt(pixels / shape)), rounded(std::sqrt(pixels * shape))};
}

/// Ten tries for a region of random area and shape, then the largest central one of allowed shape.
Crop random_region(Size image, const RandomResizedCropOptions& options, Rng& rng) {
  const double height = image.height;
  const double width = image.width;
  const auto [narrowest, widest] = options.ratio;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Size size = random_size(image, options.scale, options.ratio, rng);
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

/// `sides` holds the padding of all sides, of two and two, or of each. It may be empty.
Pad padding_of(const std::vector<int>& sides, PaddingMode mode, const Fill& fill,
               std::string_view name) {
  require(sides.size() <= 2 || sides.size() == 4, name, "padding must have 1, 2 or 4 values");
  require_fill(fill, name);
  const auto side = [&](std::size_t i) { return sides.empty() ? 0 : sides[i % sides.size()]; };
  return {side(0), side(1), side(2), side(3), mode, fill};
}

bool all_within(const std::vector<int>& values, int least, int most) {
  return std::ranges::all_of(values, [&](int value) { return value >= least && value <= most; });
}

void require_shapes(Range scale, Range ratio, std::string_view name) {
  const auto is_range = [](Range range) {
    return range[0] >= 0 && range[0] <= range[1] && range[1] > 0 && std::isfinite(range[1]);
  };
  require(is_range(scale), name, "scale must be (min, max), with 0 <= min <= max");
  require(is_range(ratio) && ratio[0] > 0, name, "ratio must be (min, max), with 0 < min <= max");
}

}  // namespace

FunctionPtr pad(const std::vector<int>& padding, const PadOptions& options) {
  constexpr const char* kName = "Pad";
  require(!padding.empty(), kName, "padding must have 1, 2 or 4 values");
  require(all_within(padding, -kLongestSide, kLongestSide), kName, "padding is too large");
  Pad added = padding_of(padding, options.mode, options.fill, kName);
  Pad cut;
  for (int Pad::* side : {&Pad::left, &Pad::top, &Pad::right, &Pad::bottom}) {
    if (added.*side < 0) cut.*side = std::exchange(added.*side, 0);
  }
  const auto draw = [added, cut](Edits& edits, Rng& /*rng*/) {
    const Size image = edits.size();
    const Size rest = size_after(cut, image);
    if (rest.height < 1 || rest.width < 1) {
      throw DataError(fmt::format("negative padding leaves nothing of an image of {} x {} pixels",
                                  image.width, image.height));
    }
    edits.add(Crop{{-cut.top, -cut.left, rest.height, rest.width}});
    edits.add(added);
  };
  return transform(kName, {.draw = draw, .moves = true});
}

FunctionPtr center_crop(Size size) {
  require_size(size, "CenterCrop");
  const auto draw = [size](Edits& edits, Rng& /*rng*/) {
    const auto [rows, columns] = shortfall(edits.size(), size);
    edits.add(Pad{columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2});
    const auto [height, width] = edits.size();
    edits.add(Crop{{rounded((height - size.height) / 2.0), rounded((width - size.width) / 2.0),
                    size.height, size.width}});
  };
  return transform("CenterCrop", {.draw = draw, .moves = true, .size = size});
}

FunctionPtr random_crop(Size size, const RandomCropOptions& options) {
  constexpr const char* kName = "RandomCrop";
  require_size(size, kName);
  require(all_within(options.padding, 0, kLongestSide), kName, "padding is negative or too large");
  const Pad first =
      padding_of(options.padding, options.padding_mode, {options.fill, options.mask_fill}, kName);

  const auto draw = [size, options, first](Edits& edits, Rng& rng) {
    edits.add(first);
    const Size image = edits.size();
    const auto [rows, columns] = shortfall(image, size);
    if ((rows > 0 || columns > 0) && !options.pad_if_needed) {
      throw DataError(
          fmt::format("the image has {} x {} pixels, too few for a crop of {} x {}. Resize it "
                      "first, or pass pad_if_needed to RandomCrop",
                      image.width, image.height, size.width, size.height));
    }
    if (rows > 0 || columns > 0)
      edits.add(Pad{columns, rows, columns, rows, first.mode, first.fill});
    edits.add(placed_at_random(edits.size(), size, rng));
  };
  return transform(kName, {.draw = draw, .random = true, .moves = true, .size = size});
}

FunctionPtr random_resized_crop(Size size, const RandomResizedCropOptions& options) {
  constexpr const char* kName = "RandomResizedCrop";
  require_size(size, kName);
  require_shapes(options.scale, options.ratio, kName);

  const auto draw = [size, options](Edits& edits, Rng& rng) {
    edits.add(random_region(edits.size(), options, rng));
    edits.add(Resize{size, {options.interpolation, options.antialias}});
  };
  return transform(kName, {.draw = draw, .random = true, .moves = true, .size = size});
}

FunctionPtr random_erasing(const RandomErasingOptions& options) {
  constexpr const char* kName = "RandomErasing";
  require_shapes(options.scale, options.ratio, kName);
  require(options.scale[1] <= 1, kName, "scale must be from 0 to 1");
  require(std::ranges::all_of(options.value, [](double x) { return std::isfinite(x); }), kName,
          "value must be finite");
  const auto draw = [options](Edits& edits, Rng& rng) {
    const Size image = edits.size();
    for (int attempt = 0; attempt < 10; ++attempt) {
      const auto [width, height] = random_size(image, options.scale, options.ratio, rng);
      if (height >= image.height || width >= image.width) continue;
      return edits.add(Erase{placed_at_random(image, {height, width}, rng), options.value, rng()});
    }
  };
  return sometimes(kName, options.p, {.draw = draw, .takes_floats = true});
}

}  // namespace feedline::vision
