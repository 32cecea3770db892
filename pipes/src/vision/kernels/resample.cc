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

/// `kPairs` is `blocks.pairs` where that is worth unrolling, and else 0.
template <std::size_t kPairs>
void across_by_blocks(const Taps& taps, const BlockTaps& blocks,
                      const std::uint8_t* HWY_RESTRICT in, std::size_t rows,
                      std::uint8_t* HWY_RESTRICT out) {
  const std::size_t pairs = kPairs != 0 ? kPairs : blocks.pairs;
  const auto* picks = reinterpret_cast<const std::int32_t*>(blocks.picks.data());
  for (std::size_t y = 0; y < rows; ++y, in += taps.span, out += taps.count()) {
    for (std::size_t x = 0; x < blocks.pixels; x += kLanes) {
      const Ints first_two = hn::LoadU(kInts, picks + x);
      const Ints next_two = hn::Add(first_two, hn::Set(kInts, 0x00020002));
      Ints sum = hn::Set(kInts, kHalf);
      for (std::size_t pair = 0; pair < pairs; pair += 2) {
        const auto source = load_blocks(kBytes, in + 2 * pair, &blocks.windows[x / 4]);
        const std::int16_t* weights = &blocks.weights[(pair * blocks.pixels + x) * 2];
        sum = add_products(sum, hn::TableLookupBytesOr0(source, hn::BitCast(kBytes, first_two)),
                           hn::LoadU(kShorts, weights));
        sum = add_products(sum, hn::TableLookupBytesOr0(source, hn::BitCast(kBytes, next_two)),
                           hn::LoadU(kShorts, weights + 2 * blocks.pixels));
      }
      put(hn::ShiftRight<Taps::kPrecision>(sum), {}, out + x);
    }
  }
}

/// Computes a row's whole vectors, and returns how many pixels they hold.
template <class Out>
HWY_INLINE std::size_t down_by_vectors(const std::int16_t* weights, std::size_t count,
                                       const std::uint8_t* in, std::size_t width, Affine affine,
                                       Out* out) {
  if (width < kLanes) return 0;
  for (std::size_t next = 0; next < width; next += kLanes) {
    const std::size_t x = std::min(next, width - kLanes);  // the last vector overlaps
    Ints sum = hn::Set(kInts, kHalf);
    for (std::size_t k = 0; k < count; ++k) {
      const Ints source = load_ints(in + k * width + x);
      sum = add_products(sum, source, hn::Set(kShorts, weights[k]));
    }
    put(hn::ShiftRight<Taps::kPrecision>(sum), affine, out + x);
  }
  return width;
}

#endif

void across(const Taps& taps, const std::uint8_t* in, std::size_t rows, std::uint8_t* out) {
#if HWY_TARGET != HWY_SCALAR
  if (const BlockTaps blocks(taps); blocks.fits) {
    if (blocks.pairs == 2) return across_by_blocks<2>(taps, blocks, in, rows, out);
    return across_by_blocks<0>(taps, blocks, in, rows, out);
  }
#endif
  // Each pixel has a long run of neighbours here, which the compiler vectorises.
  for (std::size_t y = 0; y < rows; ++y, in += taps.span) {
    for (std::size_t x = 0; x < taps.count(); ++x) *out++ = weighted(taps, x, in, 1);
  }
}

template <class Out>
void down(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine, Out* out) {
  for (std::size_t y = 0; y < taps.count(); ++y, out += width) {
    std::size_t x = 0;
#if HWY_TARGET != HWY_SCALAR
    x = down_by_vectors(taps.weights_of(y), taps.width, in + taps.starts[y] * width, width, affine,
                        out);
#endif
    for (; x < width; ++x) put(weighted(taps, y, in + x, width), affine, out + x);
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

void resample_across(const Taps& taps, const std::uint8_t* in, std::size_t rows,
                     std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(across)(taps, in, rows, out);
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
