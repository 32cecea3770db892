#include "vision/deep_image.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/channels_last.h"
#include "vision/erasing.h"
#include "vision/masks.h"

namespace feedline::vision {
namespace {

constexpr std::int64_t kWhite = 65535;

[[noreturn]] void refuse() {
  throw DataError(
      "the image is uint16, and only a uint8 image can be recoloured, blurred, erased or warped "
      "with a filter. Decode it with another mode than UNCHANGED");
}

/// Resizes the rows, and writes them as columns. Done twice, that resizes the image.
Tensor resized_and_transposed(const Tensor& image, int length, Filter filter) {
  const auto [height, width] = size_of(image);
  Axis axis(width);
  axis.scaled = axis.count = length;
  const Taps taps(axis, filter);
  Tensor result = Tensor::empty(DType::kUInt16, {image.shape()[0], length, height});
  auto* out = result.data<std::uint16_t>();
  const std::uint16_t* row = image.data<std::uint16_t>() + taps.offset;
  for (std::int64_t c = 0; c < image.shape()[0]; ++c, out += area({length, height})) {
    for (std::size_t y = 0; std::cmp_less(y, height); ++y, row += width) {
      for (std::size_t x = 0; x < taps.count(); ++x) {
        std::int64_t sum = 1 << (Taps::kPrecision - 1);
        for (std::size_t i = 0; i < taps.width; ++i) {
          sum += std::int64_t{row[taps.starts[x] + i]} * taps.weights_of(x)[i];
        }
        out[x * height + y] = static_cast<std::uint16_t>(
            std::clamp<std::int64_t>(sum >> Taps::kPrecision, 0, kWhite));
      }
    }
  }
  return result;
}

/// What only copies pixels moves each channel as it would a mask.
Tensor moved_pixels(const Tensor& image, Geometry move) {
  if (const auto* resize = std::get_if<Resize>(&move)) {
    const Tensor turned = resized_and_transposed(image, resize->size.width, resize->filter);
    return resized_and_transposed(turned, resize->size.height, resize->filter);
  }
  const std::int64_t channels = image.shape()[0];
  const Size size = size_after(move, size_of(image));
  Fill* fill = nullptr;
  if (auto* pad = std::get_if<Pad>(&move)) {
    if (size == size_of(image)) return image;
    fill = &pad->fill;
  } else if (auto* warp = std::get_if<Warp>(&move)) {
    if (warp->interpolation != Interpolation::kNearest) refuse();
    fill = &warp->fill;
  }
  if (fill != nullptr) require_fits(*fill, channels);
  Tensor result = Tensor::empty(DType::kUInt16, {channels, size.height, size.width});
  for (std::int64_t c = 0; c < channels; ++c) {
    if (fill != nullptr) fill->mask = fill->image[c % fill->image.size()];
    Edits edits(size_of(image));
    edits.add(move);
    edited_mask(image.row(c), edits).copy_to(result.row(c).storage().data());
  }
  return result;
}

Tensor normalized(const Tensor& image, const Normalize& normalize) {
  const auto& [affines, options] = normalize;
  const auto channels = static_cast<std::size_t>(image.shape()[0]);
  require_fits(normalize, image.shape()[0]);
  const TensorSpec spec = stored_spec(options, static_cast<int>(channels), size_of(image));
  Tensor result = Tensor::empty(spec.dtype, spec.shape);
  std::byte* out = result.storage().data();
  const std::size_t bytes = item_size(spec.dtype);
  const std::size_t count = area(size_of(image));
  const auto* level = image.data<std::uint16_t>();
  for (std::size_t c = 0; c < channels; ++c) {
    const auto [scale, bias] = affines[c % affines.size()];
    for (std::size_t i = 0; i < count; ++i, ++level) {
      const std::size_t at = options.channels_last ? i * channels + c : c * count + i;
      store_number(spec.dtype, *level * (255.0 / kWhite) * scale + bias, out + at * bytes);
    }
  }
  return options.channels_last ? as_channels_last(result) : result;
}

}  // namespace

Tensor edited_deep_image(const Tensor& pixels, const Edits& edits) {
  // The result is new memory, also where no operation was drawn.
  Tensor image = Tensor::empty(pixels.dtype(), pixels.shape());
  pixels.copy_to(image.storage().data());
  for (const Operation& operation : edits.operations()) {
    if (const auto* move = std::get_if<Geometry>(&operation)) {
      image = moved_pixels(image, *move);
    } else if (const auto* normalize = std::get_if<Normalize>(&operation)) {
      image = normalized(image, *normalize);
    } else if (std::holds_alternative<Erase>(operation) && image.dtype() != DType::kUInt16) {
      erase_region(std::get<Erase>(operation), image);
    } else {
      refuse();
    }
  }
  return image;
}

}  // namespace feedline::vision
