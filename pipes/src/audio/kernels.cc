// Each lane of a vector holds another frame. So a Fourier transform needs no shuffles, and the
// width of the vectors changes no bit. Libraries transform one frame at a time, which takes longer
// than decoding the sound does.

#include "audio/kernels.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "feedline/io/internal/scratch.h"
#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "audio/kernels.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::audio::HWY_NAMESPACE {

using namespace vision::HWY_NAMESPACE;

struct Point {
  Floats re;
  Floats im;
};

HWY_INLINE Point operator+(Point a, Point b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Point operator-(Point a, Point b) { return {a.re - b.re, a.im - b.im}; }
HWY_INLINE Point operator*(Point a, float b) { return {a.re * floats(b), a.im * floats(b)}; }
HWY_INLINE Point operator*(Point a, const std::complex<float>& b) {
  const Floats re = floats(b.real());
  const Floats im = floats(b.imag());
  return {a.re * re - a.im * im, a.re * im + a.im * re};
}

/// a + ib and a - ib.
HWY_INLINE Point plus_i(Point a, Point b) { return {a.re - b.im, a.im + b.re}; }
HWY_INLINE Point minus_i(Point a, Point b) { return {a.re + b.im, a.im - b.re}; }
HWY_INLINE Floats energy(Point a) { return a.re * a.re + a.im * a.im; }

using Tile = std::array<Floats, kLanes>;

/// Each round turns the bits of an element's index by one, until row and column have swapped.
template <std::size_t kLeft = kLanes>
HWY_INLINE void transpose(Tile& tile) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLeft > 1) {
    const Tile old = tile;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kLanes / 2; ++i) {
      tile[i] = hn::ConcatEven(kFloats, old[2 * i + 1], old[2 * i]);
      tile[i + kLanes / 2] = hn::ConcatOdd(kFloats, old[2 * i + 1], old[2 * i]);
    }
    transpose<kLeft / 2>(tile);
  }
#else
  static_cast<void>(tile);
#endif
}

void load_frames(const MelPlan& plan, const float* const* frames, Point* points) {
  const std::size_t size = plan.fourier.size;
  const float* const window = plan.window.data();
  const std::uint32_t* const places = plan.fourier.places.data();
  auto* const parts = reinterpret_cast<float*>(points);
  for (std::size_t first = 0; first < size; first += kLanes) {
    Tile tile;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kLanes; ++i) tile[i] = hn::LoadU(kFloats, frames[i] + first);
    transpose(tile);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kLanes; ++i) {
      if (first + i < size)
        hn::Store(tile[i] * floats(window[first + i]), kFloats, parts + places[first + i] * kLanes);
    }
  }
  for (std::size_t i = 0; plan.fourier.points == size && i < size; ++i) points[i].im = floats(0);
}

using Roots = const std::complex<float>*;

HWY_INLINE void butterfly(std::array<Point, 2>& x, Roots /*roots*/) {
  x = {x[0] + x[1], x[0] - x[1]};
}

HWY_INLINE void butterfly(std::array<Point, 3>& x, Roots roots) {
  const Point sum = x[1] + x[2];
  const Point even = x[0] + sum * roots[1].real();
  const Point odd = (x[1] - x[2]) * roots[1].imag();
  x = {x[0] + sum, plus_i(even, odd), minus_i(even, odd)};
}

HWY_INLINE void butterfly(std::array<Point, 4>& x, Roots /*roots*/) {
  const Point a = x[0] + x[2];
  const Point b = x[0] - x[2];
  const Point c = x[1] + x[3];
  const Point d = x[1] - x[3];
  x = {a + c, minus_i(b, d), a - c, plus_i(b, d)};
}

HWY_INLINE void butterfly(std::array<Point, 5>& x, Roots roots) {
  const std::array sums{x[1] + x[4], x[2] + x[3]};
  const std::array gaps{x[1] - x[4], x[2] - x[3]};
  const Point even1 = x[0] + sums[0] * roots[1].real() + sums[1] * roots[2].real();
  const Point even2 = x[0] + sums[0] * roots[2].real() + sums[1] * roots[1].real();
  const Point odd1 = gaps[0] * roots[1].imag() + gaps[1] * roots[2].imag();
  const Point odd2 = gaps[0] * roots[2].imag() - gaps[1] * roots[1].imag();
  x = {x[0] + sums[0] + sums[1], plus_i(even1, odd1), plus_i(even2, odd2), minus_i(even2, odd2),
       minus_i(even1, odd1)};
}

template <std::size_t kRadix>
void run_pass(const FourierPlan::Pass& pass, Point* points, std::size_t count) {
  const std::size_t span = pass.span;
  const Roots roots = pass.roots.data();
  for (std::size_t k = 0; k < span; ++k) {
    const Roots twiddles = &pass.twiddles[k * (kRadix - 1)];
    for (std::size_t first = k; first < count; first += kRadix * span) {
      std::array<Point, kRadix> x;
#pragma GCC unroll 5
      for (std::size_t q = 0; q < kRadix; ++q) {
        x[q] = points[first + q * span];
        if (q > 0 && k > 0) x[q] = x[q] * twiddles[q - 1];
      }
      butterfly(x, roots);
#pragma GCC unroll 5
      for (std::size_t q = 0; q < kRadix; ++q) points[first + q * span] = x[q];
    }
  }
}

/// For any larger prime, by the definition of the transform.
void run_slow_pass(const FourierPlan::Pass& pass, Point* points, std::size_t count, Point* x) {
  const std::size_t radix = pass.radix;
  for (std::size_t k = 0; k < pass.span; ++k) {
    for (std::size_t first = k; first < count; first += radix * pass.span) {
      for (std::size_t q = 1; q < radix; ++q)
        x[q] = points[first + q * pass.span] * pass.twiddles[k * (radix - 1) + q - 1];
      x[0] = points[first];
      for (std::size_t result = 0; result < radix; ++result) {
        Point sum = x[0];
        for (std::size_t q = 1, power = 0; q < radix; ++q) {
          power += power + result < radix ? result : result - radix;
          sum = sum + x[q] * pass.roots[power];
        }
        points[first + result * pass.span] = sum;
      }
    }
  }
}

/// Leaves each bin's energy in its point's real part. `points` has room for twice their number.
void transform(const FourierPlan& plan, Point* points) {
  const std::size_t count = plan.points;
  for (const FourierPlan::Pass& pass : plan.passes) {
    if (pass.radix == 2) run_pass<2>(pass, points, count);
    if (pass.radix == 3) run_pass<3>(pass, points, count);
    if (pass.radix == 4) run_pass<4>(pass, points, count);
    if (pass.radix == 5) run_pass<5>(pass, points, count);
    if (pass.radix > 5) run_slow_pass(pass, points, count, points + count);
  }
  if (plan.splits.empty()) {
    for (std::size_t k = 0; k <= count / 2; ++k) points[k].re = energy(points[k]);
    return;
  }
  points[count] = points[0];
  for (std::size_t k = 0; k <= count / 2; ++k) {
    const Point a = points[k];
    const Point b = points[count - k];
    const Point even{a.re + b.re, a.im - b.im};
    const Point odd = Point{a.im + b.im, b.re - a.re} * plan.splits[k];
    points[k].re = energy(even + odd) * floats(0.25F);
    points[count - k].re = energy(even - odd) * floats(0.25F);
  }
}

/// From the square of a magnitude to another power of it.
Floats raised(Floats squares, double power) {
  if (power == 1) return hn::Sqrt(squares);
  std::array<float, kLanes> each{};
  hn::StoreU(squares, kFloats, each.data());
  for (float& x : each) x = static_cast<float>(std::pow(x, power / 2));
  return hn::LoadU(kFloats, each.data());
}

void mel_any(const MelPlan& plan, const float* const* frames, std::size_t count, float* out,
             std::size_t stride) {
  const io::Scratch memory((2 * plan.fourier.points + 1) * sizeof(Point));
  auto* const points = memory.as<Point>();
  for (std::size_t first = 0; first < count; first += kLanes) {
    load_frames(plan, frames + first, points);
    transform(plan.fourier, points);
    for (std::size_t k = 0; plan.options.power != 2 && k <= plan.fourier.size / 2; ++k)
      points[k].re = raised(points[k].re, plan.options.power);
    float* row = out + first;
    for (const MelBand& band : plan.bands) {
      Floats sum = floats(0);
      const Point* bin = points + band.first_bin;
      for (const float weight : band.weights) sum = sum + bin++->re * floats(weight);
      store_some(sum, kFloats, row, count - first);
      row += stride;
    }
  }
}

/// Of a normal, positive number. Highway's own logarithm uses fused multiply-add.
HWY_INLINE Floats log10_of(Floats x) {
  // x is 2^exponent times a fraction between the roots of 1/2 and of 2.
  constexpr std::int32_t kRootOfHalf = 0x3f3504f3;
  const Ints bits = hn::BitCast(kInts, x);
  const Ints exponent = hn::ShiftRight<23>(bits - ints(kRootOfHalf));
  const Floats fraction = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  // ln(fraction) = 2 atanh(s)
  const Floats s = (fraction - floats(1)) / (fraction + floats(1));
  const Floats z = s * s;
  const Floats series =
      floats(1) + z * (floats(1.F / 3) + z * (floats(1.F / 5) + z * floats(1.F / 7)));
  const auto log10_of_2 = static_cast<float>(std::numbers::ln2 * std::numbers::log10e);
  return hn::ConvertTo(kFloats, exponent) * floats(log10_of_2) +
         s * series * floats(2 * std::numbers::log10e_v<float>);
}

/// The last few of `values` are followed by copies of the first of them.
HWY_INLINE Floats load_some(const float* values, std::size_t count) {
  if (count >= kLanes) return hn::LoadU(kFloats, values);
  std::array<float, kLanes> some{};
  for (std::size_t i = 0; i < kLanes; ++i) some[i] = values[i < count ? i : 0];
  return hn::LoadU(kFloats, some.data());
}

void logarithms_any(float* values, std::size_t count, float factor, float offset, float range) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Floats least = floats(1e-10F);
  Floats greatest = floats(-kInfinity);
  for (std::size_t i = 0; i < count; i += kLanes) {
    Floats x = load_some(values + i, count - i);
    x = hn::IfThenElse(x < least, least, x);
    x = hn::IfThenElse(x < floats(kInfinity), log10_of(x) * floats(factor) + floats(offset), x);
    greatest = hn::IfThenElse(x > greatest, x, greatest);
    store_some(x, kFloats, values + i, count - i);
  }
  if (range == kInfinity) return;
  const Floats floor = hn::MaxOfLanes(kFloats, greatest) - floats(range);
  for (std::size_t i = 0; i < count; i += kLanes) {
    const Floats x = load_some(values + i, count - i);
    store_some(hn::IfThenElse(x < floor, floor, x), kFloats, values + i, count - i);
  }
}

}  // namespace feedline::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::audio {

HWY_EXPORT(mel_any);
HWY_EXPORT(logarithms_any);

void mel_frames(const MelPlan& plan, const float* const* frames, std::size_t count, float* out,
                std::size_t stride) {
  HWY_DYNAMIC_DISPATCH(mel_any)(plan, frames, count, out, stride);
}

void to_logarithms(std::span<float> values, float factor, float offset, float range) {
  HWY_DYNAMIC_DISPATCH(logarithms_any)(values.data(), values.size(), factor, offset, range);
}

}  // namespace feedline::audio
#endif
