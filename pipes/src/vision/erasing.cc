#include "vision/erasing.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "vision/distributions.h"

namespace feedline::vision {
namespace {

/// `T` is any type as wide as the image's.
template <class T>
void erase_as(const Erase& erase, const Tensor& image) {
  const auto element = [&](double number) {
    T bits{};
    if constexpr (sizeof(T) == 1) {
      // Negative noise wraps around, as it does in torch.
      bits = static_cast<T>(static_cast<int>(number));
    } else {
      store_number(image.dtype(), number, reinterpret_cast<std::byte*>(&bits));
    }
    return bits;
  };
  const auto [top, left, height, width] = erase.region;
  const Shape strides = image.strides();
  const std::int64_t step = strides[2];
  Rng rng(erase.noise_key);
  NormalNumbers noise(rng);
  for (std::int64_t c = 0; c < image.shape()[0]; ++c) {
    const bool constant = !erase.values.empty();
    const T value = constant ? element(erase.values[c % erase.values.size()]) : T{};
    for (int y = top; y < top + height; ++y) {
      T* row = reinterpret_cast<T*>(image.storage().data()) + c * strides[0] + y * strides[1];
      for (int x = left; x < left + width; ++x) row[x * step] = constant ? value : element(noise());
    }
  }
}

}  // namespace

void erase_region(const Erase& erase, const Tensor& image) {
  if (erase.values.size() > 1 && std::ssize(erase.values) != image.shape()[0]) {
    throw DataError(fmt::format("RandomErasing has {} values, but the image has {} channel(s)",
                                erase.values.size(), image.shape()[0]));
  }
  if (item_size(image.dtype()) == 4) return erase_as<std::uint32_t>(erase, image);
  if (item_size(image.dtype()) == 2) return erase_as<std::uint16_t>(erase, image);
  for (const double value : erase.values) {
    if (value >= 0 && value <= 255) continue;
    throw TypeError(fmt::format(
        "RandomErasing cannot write {} to a uint8 image. Put it after Normalize", value));
  }
  erase_as<std::uint8_t>(erase, image);
}

}  // namespace feedline::vision
