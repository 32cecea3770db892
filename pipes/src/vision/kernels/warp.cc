#include "vision/kernels/warp.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/io/internal/scratch.h"
#include "vision/kernels/padding.h"
#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/warp.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

constexpr int kPartBits = 30;

/// The pixels that the filters read beyond each edge.
constexpr int kBorder = 2;

/// Numbers as a whole and a fractional part, whose sums are exact in lanes of 32 bits.
struct Terms {
  void add(double number) {
    const double near = std::clamp<double>(number, -2 * kLongestSide, 2 * kLongestSide);
    const auto fixed = static_cast<std::int64_t>(std::floor(near * (1 << kPartBits)));
    wholes.push_back(static_cast<std::int32_t>(fixed >> kPartBits));
    parts.push_back(static_cast<std::int32_t>(fixed & ((1 << kPartBits) - 1)));
  }

  std::vector<std::int32_t> wholes;
  std::vector<std::int32_t> parts;
};

/// One coordinate in the source, as the sum of a term for the column and one for the row.
struct Coordinate {
  Terms columns;
  Terms rows;
};

/// Pillow finds the nearest pixel in three ways, which settle ties differently. It adds up the
/// steps of a warp that only scales, and rounds those of another to 16 bits where the image is
/// small.
std::array<Coordinate, 2> coordinates(const Warp& warp, Size source) {
  const auto& [x_rule, y_rule] = warp.to_source;
  const bool nearest = warp.interpolation == Interpolation::kNearest;
  const bool scales = nearest && x_rule[1] == 0 && y_rule[0] == 0;
  const bool rounds =
      nearest && !scales &&
      std::max({source.height, source.width, warp.size.height, warp.size.width}) < (1 << 14);
  const auto rounded = [&](double x) { return rounds ? std::floor(x * 65536 + 0.5) / 65536 : x; };
  const auto count_up = [](Terms& terms, double at, double step, std::size_t count) {
    terms.wholes.reserve(count);
    terms.parts.reserve(count);
    for (std::size_t i = 0; i < count; ++i, at += step) terms.add(at);
  };
  std::array<Coordinate, 2> both;
  for (const int axis : {0, 1}) {
    const auto [across, down, shift] = warp.to_source[axis];
    const double first = rounded(shift + across * 0.5 + down * 0.5);
    count_up(both[axis].columns, axis == 0 ? first : 0, rounded(across), warp.size.width + kLanes);
    count_up(both[axis].rows, axis == 1 ? first : 0, rounded(down), warp.size.height);
  }
  return both;
}

/// The first column of row `y` that lies on the source, and the end of those. For a filter, Pillow
/// decides that in doubles, and at 30 degrees some pixels lie right on the edge.
std::pair<int, int> columns_on_source(const Warp& warp, Size source, int y) {
  const auto is_off = [&](int x) {
    const auto [right, down] = transformed({x + 0.5, y + 0.5}, warp.to_source);
    return right < 0 || right >= source.width || down < 0 || down >= source.height;
  };
  int first = 0;
  int end = warp.size.width;
  while (first < end && is_off(first)) ++first;
  while (first < end && is_off(end - 1)) --end;
  return {first, end};
}

/// One coordinate of a vector of pixels.
struct Place {
  HWY_INLINE Place(const Coordinate& coordinate, std::size_t x, int y)
      : whole(hn::LoadU(kInts, &coordinate.columns.wholes[x]) + ints(coordinate.rows.wholes[y])),
        part(hn::LoadU(kInts, &coordinate.columns.parts[x])) {
    move(coordinate.rows.parts[y]);
  }

  HWY_INLINE void move(std::int32_t parts) {
    part = part + ints(parts);
    whole = whole + hn::ShiftRight<kPartBits>(part);
    part = part & ints((1 << kPartBits) - 1);
  }

  HWY_INLINE auto within(int first, int end) const {
    return hn::And(whole > ints(first - 1), whole < ints(end));
  }
  HWY_INLINE Floats share() const {
    return hn::ConvertTo(kFloats, part) * floats(static_cast<float>(1.0 / (1 << kPartBits)));
  }

  Ints whole;
  Ints part;
};

/// Four neighbours in a row for each lane.
HWY_INLINE Ints gather(const std::uint8_t* in, Ints offsets) {
#if HWY_TARGET == HWY_SCALAR
  std::int32_t word = 0;
  std::memcpy(&word, in + hn::GetLane(offsets), sizeof word);
  return ints(word);
#else
  return hn::GatherOffset(kInts, reinterpret_cast<const std::int32_t*>(in), offsets);
#endif
}

template <int kIndex>
HWY_INLINE Floats neighbor(Ints four) {
  return hn::ConvertTo(kFloats, hn::ShiftRight<8 * kIndex>(four) & ints(255));
}

HWY_INLINE Floats linear(Floats a, Floats b, Floats t) { return a + (b - a) * t; }

/// Keys' cubic with a slope of -1, at `t` between `b` and `c`.
HWY_INLINE Floats cubic(Floats a, Floats b, Floats c, Floats d, Floats t) {
  const Floats third = b - a + d - c;
  return b + t * (c - a + t * (a - b - third + t * third));
}

/// `at` is the pixel above and to the left of each lane's place.
template <Interpolation kKind>
HWY_INLINE Ints sample(const std::uint8_t* in, std::ptrdiff_t stride, Ints at, Floats tx,
                       Floats ty) {
  if constexpr (kKind == Interpolation::kBilinear) {
    const auto row = [&](int k) HWY_ATTR {
      const Ints four = gather(in + k * stride, at);
      return linear(neighbor<0>(four), neighbor<1>(four), tx);
    };
    return hn::ConvertTo(kInts, linear(row(0), row(1), ty));
  } else {
    const auto row = [&](int k) HWY_ATTR {
      const Ints four = gather(in + k * stride - 1, at);
      return cubic(neighbor<0>(four), neighbor<1>(four), neighbor<2>(four), neighbor<3>(four), tx);
    };
    return hn::ConvertTo(kInts, cubic(row(-1), row(0), row(1), row(2), ty));
  }
}

int fill_of(const Warp& warp, int channel) {
  return warp.fill.image[channel % warp.fill.image.size()];
}

/// `in` holds an image of size `source`, within a border.
template <Interpolation kKind>
void filter_by(Planes in, Size source, const Warp& warp, std::uint8_t* out) {
  const auto [xs, ys] = coordinates(warp, source);
  const int stride = in.size.width;
  const std::ptrdiff_t corner = kBorder * (std::ptrdiff_t{stride} + 1);
  const Planes result{out, in.channels, warp.size};
  const std::size_t width = result.size.width;
  std::vector<int> fills(in.channels);
  for (int c = 0; c < in.channels; ++c) fills[c] = fill_of(warp, c);

  for (int y = 0; y < result.size.height; ++y) {
    const auto [first, end] = columns_on_source(warp, source, y);
    for (std::size_t x = 0; x < width; x += kLanes) {
      Place column(xs, x, y);
      Place row(ys, x, y);
      for (Place* place : {&column, &row}) place->move(-(1 << (kPartBits - 1)));
      const Ints lanes = hn::Iota(kInts, static_cast<std::int32_t>(x));
      const auto inside =
          hn::And(hn::And(column.within(-1, source.width), row.within(-1, source.height)),
                  hn::And(lanes > ints(first - 1), lanes < ints(end)));
      const Ints at = hn::IfThenElseZero(inside, row.whole) * ints(stride) +
                      hn::IfThenElseZero(inside, column.whole);
      for (int c = 0; c < in.channels; ++c) {
        const Ints levels =
            sample<kKind>(in.plane(c) + corner, stride, at, column.share(), row.share());
        store_some(hn::DemoteTo(kBytePerInt, hn::IfThenElse(inside, levels, ints(fills[c]))),
                   kBytePerInt, result.plane(c) + y * width + x, width - x);
      }
    }
  }
}

/// Takes nearest neighbours for `kCount` channels from `first` on. Gathering is the slow part, so
/// each pixel's channels are put side by side first, and gathered together.
template <int kCount>
void pick_nearest(Planes in, int first, const Warp& warp, std::uint8_t* out) {
  const auto [xs, ys] = coordinates(warp, in.size);
  const std::size_t count = area(in.size);
  const io::Scratch memory((count + kLanes) * sizeof(std::int32_t));
  auto* const words = memory.as<std::int32_t>();
  for (std::size_t at = 0; at < count; at += kLanes) {
    Ints word = ints(0);
    for (int c = kCount - 1; c >= 0; --c)
      word = hn::ShiftLeft<8>(word) | load_ints(in.plane(first + c) + at);
    hn::StoreU(word, kInts, words + at);
  }
  words[count] = 0;
  for (int c = 0; c < kCount; ++c) words[count] |= fill_of(warp, first + c) << (8 * c);

  const Planes result{out, in.channels, warp.size};
  const std::size_t width = result.size.width;
  for (int y = 0; y < result.size.height; ++y) {
    for (std::size_t x = 0; x < width; x += kLanes) {
      const Place column(xs, x, y);
      const Place row(ys, x, y);
      const auto inside = hn::And(column.within(0, in.size.width), row.within(0, in.size.height));
      const Ints at = hn::IfThenElseZero(inside, row.whole) * ints(in.size.width) + column.whole;
      Ints word = hn::GatherIndex(
          kInts, words, hn::IfThenElse(inside, at, ints(static_cast<std::int32_t>(count))));
      for (int c = 0; c < kCount; ++c, word = hn::ShiftRight<8>(word)) {
        store_some(low_bytes_of(word), kBytePerInt, result.plane(first + c) + y * width + x,
                   width - x);
      }
    }
  }
}

/// For nearest neighbours where each row is a row of the source, moved sideways.
void slide_rows(Planes in, const Warp& warp, std::uint8_t* out) {
  const auto [xs, ys] = coordinates(warp, in.size);
  const Planes result{out, in.channels, warp.size};
  const int width = warp.size.width;
  for (int c = 0; c < in.channels; ++c) {
    std::fill(result.plane(c), result.plane(c + 1), fill_of(warp, c));
  }
  for (std::ptrdiff_t y = 0; y < warp.size.height; ++y) {
    const int left = hn::GetLane(Place(xs, 0, static_cast<int>(y)).whole);
    const std::ptrdiff_t row = hn::GetLane(Place(ys, 0, static_cast<int>(y)).whole);
    const int first = std::max(-left, 0);
    const int count = std::min(width, in.size.width - left) - first;
    if (row < 0 || row >= in.size.height || count <= 0) continue;
    for (int c = 0; c < in.channels; ++c) {
      std::copy_n(in.plane(c) + row * in.size.width + left + first, count,
                  result.plane(c) + y * width + first);
    }
  }
}

void warp_bytes(Planes in, const Warp& warp, std::uint8_t* out) {
  const Pad border{kBorder, kBorder, kBorder, kBorder, PaddingMode::kEdge};
  const Size size = size_after(border, in.size);
  if (area(size) > std::numeric_limits<std::int32_t>::max()) {
    throw DataError("the image has too many pixels to rotate or shear. Resize it first");
  }
  if (warp.interpolation == Interpolation::kNearest) {
    if (warp.to_source[0][0] == 1 && warp.to_source[1][0] == 0) return slide_rows(in, warp, out);
    int channel = 0;
    for (; channel + 3 <= in.channels; channel += 3) pick_nearest<3>(in, channel, warp, out);
    for (; channel < in.channels; ++channel) pick_nearest<1>(in, channel, warp, out);
    return;
  }
  const io::Scratch memory(in.channels * area(size));
  const Planes padded{memory.as<std::uint8_t>(), in.channels, size};
  for (int c = 0; c < in.channels; ++c) pad_plane(in.plane(c), in.size, border, c, padded.plane(c));
  if (warp.interpolation == Interpolation::kBilinear) {
    return filter_by<Interpolation::kBilinear>(padded, in.size, warp, out);
  }
  filter_by<Interpolation::kBicubic>(padded, in.size, warp, out);
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::vision {

HWY_EXPORT(warp_bytes);

void warp_planes(Planes in, const Warp& warp, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(warp_bytes)(in, warp, out);
}

}  // namespace feedline::vision
#endif
