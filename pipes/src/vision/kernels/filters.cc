#include "vision/kernels/filters.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "vision/kernels/padding.h"
#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/filters.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

// A blur works on levels with this many fractional bits, so that the sum of two fits 16 bits.
constexpr int kFraction = 7;
constexpr hn::ScalableTag<std::uint16_t> kWords;
constexpr hn::Rebind<std::uint8_t, decltype(kWords)> kBytePerWord;
constexpr std::size_t kWordLanes = hn::MaxLanes(kWords);
using Words = hn::Vec<decltype(kWords)>;

/// `weights` has 16 fractional bits, and starts with the centre's. `pair(k)` gives the sum of the
/// two neighbours at a distance of k.
template <class Pair>
HWY_INLINE Words smoothed(const std::uint16_t* weights, int radius, Words center,
                          const Pair& pair) {
  // Each product is rounded down, by half a unit on average.
  Words sum = hn::Set(kWords, static_cast<std::uint16_t>((radius + 1) / 2)) +
              hn::MulHigh(center, hn::Set(kWords, weights[0]));
  for (int k = 1; k <= radius; ++k) sum = sum + hn::MulHigh(pair(k), hn::Set(kWords, weights[k]));
  return hn::Min(sum, hn::Set(kWords, 255 << kFraction));
}

void blur_bytes(const std::uint8_t* in, Size size, const std::vector<std::uint16_t>& down,
                const std::vector<std::uint16_t>& across, std::uint8_t* out) {
  const int rise = static_cast<int>(down.size()) - 1;
  const int reach = static_cast<int>(across.size()) - 1;
  const std::uint16_t* const down_weights = down.data();
  const std::uint16_t* const across_weights = across.data();
  const std::size_t width = size.width;
  std::vector<const std::uint8_t*> rows;
  for (int y = -rise; y < size.height + rise; ++y) {
    rows.push_back(in + stand_in(y, size.height, PaddingMode::kReflect) * width);
  }
  std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> margins;
  for (int k = 1; k <= reach; ++k) {
    for (const int x : {-k, size.width - 1 + k}) {
      margins.emplace_back(x, stand_in(x, size.width, PaddingMode::kReflect));
    }
  }
  std::vector<std::uint16_t> memory(reach + width + reach + kWordLanes);
  std::uint16_t* const line = memory.data() + reach;

  for (int y = 0; y < size.height; ++y, out += width) {
    const std::uint8_t* const* around = &rows[y + rise];
    for (std::size_t x = 0; x < width; x += kWordLanes) {
      const auto at = [&](int k) HWY_ATTR {
        return hn::PromoteTo(kWords, hn::LoadU(kBytePerWord, around[k] + x));
      };
      const auto pair = [&](int k) HWY_ATTR { return hn::ShiftLeft<kFraction>(at(-k) + at(k)); };
      hn::StoreU(smoothed(down_weights, rise, hn::ShiftLeft<kFraction>(at(0)), pair), kWords,
                 line + x);
    }
    for (const auto& [beyond, inside] : margins) line[beyond] = line[inside];
    for (std::size_t x = 0; x < width; x += kWordLanes) {
      const auto at = [&](int k) HWY_ATTR { return hn::LoadU(kWords, line + x + k); };
      const auto pair = [&](int k) HWY_ATTR { return at(-k) + at(k); };
      const Words levels = hn::ShiftRight<kFraction>(smoothed(across_weights, reach, at(0), pair) +
                                                     hn::Set(kWords, 1 << (kFraction - 1)));
      const hn::RebindToSigned<decltype(kWords)> shorts;
      hn::StoreU(hn::DemoteTo(kBytePerWord, hn::BitCast(shorts, levels)), kBytePerWord, out + x);
    }
  }
}

void sharpen_bytes(const std::uint8_t* in, Size size, float factor, std::uint8_t* out) {
  const std::size_t width = size.width;
  const std::size_t count = area(size);
  // The rows run on as one, and the edges, which stay as they are, are mended afterwards.
  for (std::size_t i = width + 1; i + width + 1 < count; i += kLanes) {
    Ints sum = hn::ShiftLeft<2>(load_ints(in + i));
    for (const std::uint8_t* row : {in + i - width, in + i, in + i + width}) {
      sum = sum + load_ints(row - 1) + load_ints(row) + load_ints(row + 1);
    }
    const Floats mean = hn::Floor(hn::ConvertTo(kFloats, sum) * floats(1.0F / 13) + floats(0.5));
    store_levels(blended(mean, load_floats(in + i), factor), out + i);
  }
  for (std::size_t i = 0; i < count; i += width) {
    out[i] = in[i];
    out[i + width - 1] = in[i + width - 1];
  }
  for (const std::size_t row : {std::size_t{0}, count - width}) {
    std::memcpy(out + row, in + row, width);
  }
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::vision {
namespace {

/// The centre's weight and those of one side, without a tail that is too light to show.
std::vector<std::uint16_t> half_of_gaussian(int side, double sigma) {
  constexpr double kOne = 1 << 16;
  constexpr int kLightestTail = 16;
  std::vector<double> tails(side / 2 + 2);  // the weight from each distance outwards
  for (int k = side / 2; k > 0; --k) {
    tails[k] = tails[k + 1] + std::exp(-0.5 * (k / sigma) * (k / sigma));
  }
  const auto tail = [&](std::size_t k) {
    const auto weight = static_cast<int>(std::lround(kOne * tails[k] / (1 + 2 * tails[1])));
    return weight < kLightestTail ? 0 : weight;
  };
  std::vector weights{static_cast<std::uint16_t>(std::min(kOne - 2 * tail(1), kOne - 1))};
  for (std::size_t k = 1; tail(k) > 0; ++k) weights.push_back(tail(k) - tail(k + 1));
  return weights;
}

}  // namespace

HWY_EXPORT(blur_bytes);
HWY_EXPORT(sharpen_bytes);

void blur_plane(const std::uint8_t* in, Size size, Size kernel, double sigma, std::uint8_t* out) {
  const std::vector<std::uint16_t> down = half_of_gaussian(kernel.height, sigma);
  const std::vector<std::uint16_t> across = half_of_gaussian(kernel.width, sigma);
  HWY_DYNAMIC_DISPATCH(blur_bytes)(in, size, down, across, out);
}

void sharpen_plane(const std::uint8_t* in, Size size, float factor, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(sharpen_bytes)(in, size, factor, out);
}

}  // namespace feedline::vision
#endif
