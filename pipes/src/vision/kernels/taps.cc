#include "vision/kernels/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

namespace feedline::vision {
namespace {

constexpr int kOne = 1 << Taps::kPrecision;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// Keys' cubic, whose slope at a distance of 1 is `a`.
double cubic(double x, double a) {
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

/// A filter laid over the source of one axis.
class Kernel {
 public:
  Kernel(const Axis& axis, Filter filter)
      : kind_(filter.interpolation),
        like_torch_(!filter.antialias &&
                    (kind_ == Interpolation::kBilinear || kind_ == Interpolation::kBicubic)),
        length_(axis.length),
        scale_(static_cast<double>(axis.length) / axis.scaled),
        stretch_(like_torch_ ? 1 : std::max(scale_, 1.0)) {}

  /// The source pixels from `begin` up to `end` bear on `pixel`. Some may lie beyond the edges.
  int begin(int pixel) const { return bound(center(pixel) - radius() * stretch_); }
  int end(int pixel) const { return bound(center(pixel) + radius() * stretch_); }

  double weight(int pixel, int source) const {
    const double x = (source - center(pixel) + 0.5) * (1 / stretch_);
    const double distance = std::abs(x);
    if (kind_ == Interpolation::kBox) return x > -0.5 && x <= 0.5 ? 1 : 0;
    if (distance >= radius()) return 0;
    if (kind_ == Interpolation::kBilinear) return 1 - distance;
    if (kind_ == Interpolation::kBicubic) return cubic(distance, like_torch_ ? -0.75 : -0.5);
    if (kind_ == Interpolation::kLanczos) return sinc(x) * sinc(x / 3);
    return sinc(x) * (0.54 + 0.46 * std::cos(x * std::numbers::pi));
  }

 private:
  double center(int pixel) const { return (pixel + 0.5) * scale_; }

  double radius() const {
    if (kind_ == Interpolation::kBox) return 0.5;
    if (kind_ == Interpolation::kBicubic) return 2;
    return kind_ == Interpolation::kLanczos ? 3 : 1;
  }

  /// Pillow cuts the filter off at the edges. torch goes on, and repeats the edge pixel.
  int bound(double at) const {
    if (like_torch_) return static_cast<int>(std::floor(at + 0.5));
    return static_cast<int>(std::clamp<double>(at + 0.5, 0, length_));
  }

  Interpolation kind_;
  bool like_torch_;
  int length_;
  double scale_;
  double stretch_;
};

/// Rounds the running total, so that errors do not add up and a flat area stays flat.
void quantize(std::span<const double> exact, std::int16_t* out) {
  const double unit = kOne / std::accumulate(exact.begin(), exact.end(), 0.0);
  double total = 0;
  int given = 0;
  for (const double weight : exact) {
    total += weight;
    // The total may dip below zero, where a cast would round the other way.
    const int due = static_cast<int>(total * unit + (kOne + 0.5)) - kOne;
    *out++ = static_cast<std::int16_t>(due - given);
    given = due;
  }
}

void pick_nearest(const Axis& axis, Taps& taps) {
  // Pillow adds the step up rather than multiplying, which settles ties differently.
  const double step = static_cast<double>(axis.length) / axis.scaled;
  double at = step / 2;
  for (int pixel = 0; pixel < axis.first; ++pixel) at += step;
  for (std::int32_t& start : taps.starts) {
    start = std::min(static_cast<int>(at), axis.length - 1);
    at += step;
  }
  taps.weights.assign(taps.count(), kOne);
}

void weigh_neighbors(const Axis& axis, const Kernel& kernel, Taps& taps) {
  const int last = axis.first + axis.count - 1;
  const int limit = std::min(kernel.end(last), axis.length);
  int width = 1;
  for (int pixel = axis.first; pixel <= last; ++pixel) {
    width = std::max(width, std::min(kernel.end(pixel), limit) - std::max(kernel.begin(pixel), 0));
  }
  taps.width = width;
  taps.weights.resize(taps.count() * taps.width);

  std::vector<double> exact(taps.width);
  for (int i = 0; i < axis.count; ++i) {
    const int pixel = axis.first + i;
    const int begin = kernel.begin(pixel);
    const int start = std::clamp(begin, 0, limit - width);
    std::ranges::fill(exact, 0);
    for (int source = begin, end = kernel.end(pixel); source < end; ++source) {
      exact[std::clamp(source, 0, limit - 1) - start] += kernel.weight(pixel, source);
    }
    taps.starts[i] = start;
    quantize(exact, &taps.weights[i * taps.width]);
  }
}

}  // namespace

Taps::Taps(const Axis& axis, Filter filter, bool mirrored) : starts(axis.count) {
  if (!axis.resized() || filter.interpolation == Interpolation::kNearest) {
    pick_nearest(axis, *this);
  } else {
    weigh_neighbors(axis, Kernel(axis, filter), *this);
  }
  const int lowest = starts.front();
  offset = axis.offset + lowest;
  span = starts.back() + static_cast<int>(width) - lowest;
  for (std::int32_t& start : starts) start -= lowest;

  if (!mirrored) return;
  std::ranges::reverse(starts);
  for (std::size_t low = 0, high = count() - 1; low < high; ++low, --high) {
    std::int16_t* own = &weights[low * width];
    std::swap_ranges(own, own + width, &weights[high * width]);
  }
}

}  // namespace feedline::vision
