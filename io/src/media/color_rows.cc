#include "media/color_rows.h"

#include <cstddef>

#include "feedline/io/internal/scratch.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "media/color_rows.cc"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::io::media::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// What a row of chroma adds to one colour of each pixel, from the start of a sample on.
template <class Level>
void weigh_chroma(const Level* HWY_RESTRICT u, const Level* HWY_RESTRICT v, int samples, int shift,
                  int mask, const std::array<std::int32_t, 4>& weights,
                  std::int32_t* HWY_RESTRICT out) {
  const std::int32_t of_u = weights[1], of_v = weights[2], constant = weights[3];
  const auto part = [&](std::ptrdiff_t i) {
    return (u[i] & mask) * of_u + (v[i] & mask) * of_v + constant;
  };
  if (shift == 0) {
    for (std::ptrdiff_t i = 0; i < samples; ++i) out[i] = part(i);
  } else if (shift == 1) {
    for (std::ptrdiff_t i = 0; i < samples; ++i) out[2 * i] = out[2 * i + 1] = part(i);
  } else {
    for (std::ptrdiff_t x = 0; x < samples << shift; ++x) out[x] = part(x >> shift);
  }
}

template <class Level>
void add_luma(const Level* HWY_RESTRICT luma, int width, int mask, std::int32_t weight,
              const std::int32_t* HWY_RESTRICT chroma, std::uint8_t* HWY_RESTRICT out) {
  const hn::ScalableTag<std::int32_t> ints;
  const hn::Rebind<Level, decltype(ints)> levels;
  const hn::Rebind<std::uint8_t, decltype(ints)> bytes;
  const auto lanes = static_cast<int>(hn::Lanes(ints));
  for (int x = 0; width < lanes && x < width; ++x) {
    const int level = ((luma[x] & mask) * weight + chroma[x]) >> kColorPrecision;
    out[x] = static_cast<std::uint8_t>(HWY_MIN(HWY_MAX(level, 0), 255));
  }
  for (int next = 0; width >= lanes && next < width; next += lanes) {
    const int x = HWY_MIN(next, width - lanes);  // the last vector overlaps
    const auto own = hn::And(hn::PromoteTo(ints, hn::LoadU(levels, luma + x)), hn::Set(ints, mask));
    const auto sum = hn::Add(hn::Mul(own, hn::Set(ints, weight)), hn::LoadU(ints, chroma + x));
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kColorPrecision>(sum)), bytes, out + x);
  }
}

template <class Level>
void convert_levels(const Picture& picture, const ColorMatrix& matrix, const Region& region,
                    std::uint8_t* out) {
  const auto row = [&](std::size_t plane, int y) {
    if (picture.colors == Picture::Colors::kGray) plane = 0;
    return reinterpret_cast<const Level*>(picture.planes[plane] + y * picture.row_bytes[plane]);
  };
  // A damaged file may set the spare bits of a level.
  const int mask = sizeof(Level) == 1 ? 255 : (1 << picture.bits) - 1;
  const int shift = picture.chroma_shift_x;
  const int first = region.left >> shift;
  const int samples = ((region.left + region.width - 1) >> shift) - first + 1;
  const std::size_t line = static_cast<std::size_t>(samples) << shift;
  const std::size_t plane_size = static_cast<std::size_t>(region.height) * region.width;
  const Scratch parts(3 * line * sizeof(std::int32_t));
  int weighed = -1;
  for (int y = region.top; y < region.top + region.height; ++y, out += region.width) {
    const int chroma_y = y >> picture.chroma_shift_y;
    for (std::size_t color = 0; color < 3; ++color) {
      std::int32_t* chroma = parts.as<std::int32_t>() + color * line;
      if (chroma_y != weighed) {
        weigh_chroma(row(1, chroma_y) + first, row(2, chroma_y) + first, samples, shift, mask,
                     matrix[color], chroma);
      }
      add_luma(row(0, y) + region.left, region.width, mask, matrix[color][0],
               chroma + (region.left - (first << shift)), out + color * plane_size);
    }
    weighed = chroma_y;
  }
}

void convert_any(const Picture& picture, const ColorMatrix& matrix, const Region& region,
                 std::uint8_t* out) {
  if (picture.bits == 8) return convert_levels<std::uint8_t>(picture, matrix, region, out);
  convert_levels<std::uint16_t>(picture, matrix, region, out);
}

}  // namespace feedline::io::media::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::io::media {

HWY_EXPORT(convert_any);

void convert_colors(const Picture& picture, const ColorMatrix& matrix, const Region& region,
                    std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(convert_any)(picture, matrix, region, out);
}

}  // namespace feedline::io::media
#endif
