#include "vision/kernels/resample.h"

#include <algorithm>
#include <vector>

#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/resample.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

constexpr int kHalf = 1 << (Taps::kPrecision - 1);

/// One pixel of a pass, from neighbours that are `step` apart. The vector code must equal this.
inline std::uint8_t weighted(const Taps& taps, std::size_t pixel, const std::uint8_t* in,
                             std::size_t step) {
  const std::int16_t* weights = taps.weights_of(pixel);
  in += taps.starts[pixel] * step;
  int sum = kHalf;
  for (std::size_t k = 0; k < taps.width; ++k) sum += weights[k] * in[k * step];
  return static_cast<std::uint8_t>(std::clamp(sum >> Taps::kPrecision, 0, 255));
}

inline void put(std::uint8_t value, Affine /*affine*/, std::uint8_t* out) { *out = value; }
inline void put(std::uint8_t value, Affine affine, float* out) {
  *out = static_cast<float>(value) * affine.scale + affine.bias;
}

#if HWY_TARGET != HWY_SCALAR

constexpr hn::Repartition<std::int16_t, decltype(kInts)> kShorts;
constexpr hn::Repartition<std::uint8_t, decltype(kInts)> kBytes;

/// Adds to each lane the products of the two 16-bit halves of `a` with those of `b`.
template <class A, class B>
HWY_INLINE Ints add_products(Ints sum, A a, B b) {
  Ints odd = hn::Zero(kInts);
  const Ints even = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kShorts, a),
                                                  hn::BitCast(kShorts, b), hn::Zero(kInts), odd);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(even, odd));
}

HWY_INLINE void put(Ints values, Affine /*affine*/, std::uint8_t* out) { store_bytes(values, out); }

HWY_INLINE void put(Ints values, Affine affine, float* out) {
  const auto x =
      hn::ConvertTo(kFloats, hn::Min(hn::Max(values, hn::Zero(kInts)), hn::Set(kInts, 255)));
  const auto y = hn::Add(hn::Mul(x, hn::Set(kFloats, affine.scale)), hn::Set(kFloats, affine.bias));
  hn::StoreU(y, kFloats, out);
}

/// A vector whose block b is the 16 bytes at `in + windows[b]`.
template <class Tag>
HWY_INLINE auto load_blocks(Tag tag, const std::uint8_t* in, const std::int32_t* windows) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    return hn::LoadU(tag, in + windows[0]);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, in, windows + hn::MaxLanes(half) / 16),
                       load_blocks(half, in, windows));
  }
}

/// Taps laid out so that a block of 16 source bytes gives four neighbours to each of four pixels.
struct BlockTaps {
  explicit BlockTaps(const Taps& taps)
      : pixels(hwy::RoundUpTo(taps.count(), kLanes)),
        pairs(hwy::RoundUpTo(taps.width, 4) / 2),
        windows(pixels / 4),
        picks(pixels, 0x80008000),
        weights(pixels * pairs * 2) {
    for (std::size_t x = 0; x < taps.count(); ++x) {
      const std::size_t last = std::min(x | 3U, taps.count() - 1);
      windows[x / 4] = std::min(taps.starts[x & ~std::size_t{3}], taps.starts[last]);
      const auto place = static_cast<std::uint32_t>(taps.starts[x] - windows[x / 4]);
      fits = fits && place + 4 <= 16;
      picks[x] |= place | (place + 1) << 16U;
      for (std::size_t k = 0; k < taps.width; ++k) {
        weights[(k / 2 * pixels + x) * 2 + k % 2] = taps.weights_of(x)[k];
      }
    }
  }

  std::size_t pixels;
  std::size_t pairs;
  std::vector<std::int32_t> windows;  ///< where each four pixels' block starts
  std::vector<std::uint32_t> picks;   ///< a shuffle that widens each pixel's first two neighbours
  std::vector<std::int16_t> weights;  ///< indexed by pair of neighbours, pixel, and neighbour
  bool fits = true;                   ///< false if four pixels lie too far apart for a block
};

/// Computes the vector at column `x` of several rows, which share its weights. `kPairs` is
/// `blocks.pairs` where that is worth unrolling, and else 0.
template <std::size_t kPairs>
void across_by_blocks(const BlockTaps& blocks, std::size_t x, const std::uint8_t* HWY_RESTRICT in,
                      std::size_t in_step, int rows, std::uint8_t* HWY_RESTRICT out,
                      std::size_t out_step) {
  const std::size_t pairs = kPairs != 0 ? kPairs : blocks.pairs;
  const std::size_t pair_step = 2 * blocks.pixels;
  const std::int16_t* HWY_RESTRICT first_weights = &blocks.weights[2 * x];
  std::int32_t windows[kLanes / 4];
  std::copy_n(&blocks.windows[x / 4], kLanes / 4, windows);
  const Ints first_two = hn::LoadU(kInts, reinterpret_cast<const std::int32_t*>(&blocks.picks[x]));
  const Ints next_two = hn::Add(first_two, hn::Set(kInts, 0x00020002));
  for (int y = 0; y < rows; ++y, in += in_step, out += out_step) {
    Ints sum = hn::Set(kInts, kHalf);
    for (std::size_t pair = 0; pair < pairs; pair += 2) {
      const auto source = load_blocks(kBytes, in + 2 * pair, windows);
      const std::int16_t* weights = first_weights + pair * pair_step;
      sum = add_products(sum, hn::TableLookupBytesOr0(source, hn::BitCast(kBytes, first_two)),
                         hn::LoadU(kShorts, weights));
      sum = add_products(sum, hn::TableLookupBytesOr0(source, hn::BitCast(kBytes, next_two)),
                         hn::LoadU(kShorts, weights + pair_step));
    }
    put(hn::ShiftRight<Taps::kPrecision>(sum), {}, out);
  }
}

void across_by_bands(const BlockTaps& blocks, Rows in, std::size_t width, std::uint8_t* out) {
  constexpr int kBand = 16;  // rows, which stay in the cache from one vector to the next
  const auto kernel = blocks.pairs == 2   ? across_by_blocks<2>
                      : blocks.pairs == 4 ? across_by_blocks<4>
                                          : across_by_blocks<0>;
  for (int plane = 0; plane < in.planes; ++plane) {
    for (int y = 0; y < in.count; y += kBand) {
      const int rows = std::min(kBand, in.count - y);
      // A row's last vector runs over into the next row, so it goes first.
      for (std::size_t x = blocks.pixels; x > 0;) {
        x -= kLanes;
        kernel(blocks, x, in.at(plane, y), in.row_step, rows, out + x, width);
      }
      out += rows * width;
    }
  }
}

/// Computes a row's whole vectors, and returns how many pixels they hold. `kCount` is `count` where
/// that is worth unrolling, and else 0.
template <std::size_t kCount, class Out>
HWY_INLINE std::size_t down_by_vectors(const std::int16_t* HWY_RESTRICT weights, std::size_t count,
                                       const std::uint8_t* in, std::size_t width, Affine affine,
                                       Out* HWY_RESTRICT out) {
  if (width < kLanes) return 0;
  if (kCount != 0) count = kCount;
  for (std::size_t next = 0; next < width; next += kLanes) {
    const std::size_t x = std::min(next, width - kLanes);  // the last vector overlaps
    Ints sum = hn::Set(kInts, kHalf);
    for (std::size_t k = 0; k < count; ++k) {
      sum = add_products(sum, load_ints(in + k * width + x), hn::Set(kShorts, weights[k]));
    }
    put(hn::ShiftRight<Taps::kPrecision>(sum), affine, out + x);
  }
  return width;
}

#endif

void across(const Taps& taps, Rows in, std::uint8_t* out) {
#if HWY_TARGET != HWY_SCALAR
  if (const BlockTaps blocks(taps); blocks.fits)
    return across_by_bands(blocks, in, taps.count(), out);
#endif
  // Each pixel has a long run of neighbours here, which the compiler vectorises.
  for (int plane = 0; plane < in.planes; ++plane) {
    for (int y = 0; y < in.count; ++y) {
      for (std::size_t x = 0; x < taps.count(); ++x) *out++ = weighted(taps, x, in.at(plane, y), 1);
    }
  }
}

template <std::size_t kCount, class Out>
void down_by(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine, Out* out) {
  for (std::size_t y = 0; y < taps.count(); ++y, out += width) {
    std::size_t x = 0;
#if HWY_TARGET != HWY_SCALAR
    x = down_by_vectors<kCount>(taps.weights_of(y), taps.width, in + taps.starts[y] * width, width,
                                affine, out);
#endif
    for (; x < width; ++x) put(weighted(taps, y, in + x, width), affine, out + x);
  }
}

template <class Out>
void down(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine, Out* out) {
  switch (taps.width) {
    case 1:
      return down_by<1>(taps, in, width, affine, out);
    case 2:
      return down_by<2>(taps, in, width, affine, out);
    case 3:
      return down_by<3>(taps, in, width, affine, out);
    case 4:
      return down_by<4>(taps, in, width, affine, out);
    default:
      return down_by<0>(taps, in, width, affine, out);
  }
}

void down_to_bytes(const Taps& taps, const std::uint8_t* in, std::size_t width, std::uint8_t* out) {
  down(taps, in, width, {}, out);
}

void down_to_floats(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine,
                    float* out) {
  down(taps, in, width, affine, out);
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::vision {

HWY_EXPORT(across);
HWY_EXPORT(down_to_bytes);
HWY_EXPORT(down_to_floats);

void resample_across(const Taps& taps, Rows in, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(across)(taps, in, out);
}

void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(down_to_bytes)(taps, in, width, out);
}

void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine,
                   float* out) {
  HWY_DYNAMIC_DISPATCH(down_to_floats)(taps, in, width, affine, out);
}

}  // namespace feedline::vision
#endif
