#include "vision/kernels/padding.h"

#include <algorithm>
#include <cstddef>

namespace feedline::vision {

std::ptrdiff_t stand_in(std::ptrdiff_t at, std::ptrdiff_t size, PaddingMode mode) {
  if (mode == PaddingMode::kEdge || size == 1) return std::clamp<std::ptrdiff_t>(at, 0, size - 1);
  const std::ptrdiff_t repeats_edge = mode == PaddingMode::kSymmetric ? 1 : 0;
  const std::ptrdiff_t period = 2 * (size - 1 + repeats_edge);
  const std::ptrdiff_t phase = (at % period + period) % period;
  return phase < size ? phase : period - repeats_edge - phase;
}

void pad_plane(const std::uint8_t* in, Size size, const Pad& padding, int channel,
               std::uint8_t* out) {
  const PaddingMode mode = padding.mode;
  const bool constant = mode == PaddingMode::kConstant;
  const auto fill =
      static_cast<std::uint8_t>(padding.fill.image[channel % padding.fill.image.size()]);
  for (int y = -padding.top; y < size.height + padding.bottom; ++y) {
    if (constant && (y < 0 || y >= size.height)) {
      out = std::fill_n(out, padding.left + size.width + padding.right, fill);
      continue;
    }
    const std::uint8_t* row = in + stand_in(y, size.height, mode) * size.width;
    const auto margin = [&](int first, int count) {
      if (constant) std::fill_n(out, count, fill);
      for (int x = 0; x < count && !constant; ++x)
        out[x] = row[stand_in(first + x, size.width, mode)];
      out += count;
    };
    margin(-padding.left, padding.left);
    out = std::copy_n(row, size.width, out);
    margin(size.width, padding.right);
  }
}

}  // namespace feedline::vision
