#include "images/channels.h"

#include <cstring>

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "images/channels.cc"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::io::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Copies the first three of each pixel's `stored` channels, which number three or four.
void split_colors(const std::uint8_t* pixels, std::size_t stored, std::size_t width,
                  std::uint8_t* out, std::size_t plane_size) {
  const hn::ScalableTag<std::uint8_t> tag;
  const std::size_t lanes = hn::Lanes(tag);
  if (width < lanes) {
    for (std::size_t x = 0; x < width; ++x) {
      for (std::size_t c = 0; c < 3; ++c) out[c * plane_size + x] = pixels[x * stored + c];
    }
    return;
  }
  for (std::size_t next = 0; next < width; next += lanes) {
    const std::size_t x = HWY_MIN(next, width - lanes);  // the last vector overlaps
    hn::Vec<decltype(tag)> red, green, blue, alpha;
    if (stored == 3) {
      hn::LoadInterleaved3(tag, pixels + x * 3, red, green, blue);
    } else {
      hn::LoadInterleaved4(tag, pixels + x * 4, red, green, blue, alpha);
    }
    hn::StoreU(red, tag, out + x);
    hn::StoreU(green, tag, out + plane_size + x);
    hn::StoreU(blue, tag, out + 2 * plane_size + x);
  }
}

/// libjpeg multiplies by fractions of 16 bits and rounds. This gets its results in lanes of 16
/// bits.
template <class Tag>
HWY_INLINE void convert_ycc(Tag tag, const YccRow& row, std::size_t x, std::uint8_t* out,
                            std::size_t plane_size) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  const hn::RebindToUnsigned<Tag> words;
  const auto load = [&](std::size_t c)
                        HWY_ATTR { return hn::PromoteTo(tag, hn::LoadU(bytes, row[c] + x)); };
  const auto y = load(0);
  const auto cb = load(1) - hn::Set(tag, 128);
  const auto cr = load(2) - hn::Set(tag, 128);
  const auto rounded = [&](auto value, std::int16_t fraction) HWY_ATTR {
    const auto twice = hn::MulHigh(value + value, hn::Set(tag, fraction));
    return hn::ShiftRight<1>(twice + hn::Set(tag, 1));
  };
  // Green rounds the sum of two products. Their low halves are even, so averaging loses nothing.
  const auto by_cb = hn::Set(tag, -22554);
  const auto by_cr = hn::Set(tag, 65536 - 46802);
  const auto low = hn::AverageRound(hn::BitCast(words, cb * by_cb), hn::BitCast(words, cr * by_cr));
  const auto carry = hn::ShiftRight<14>(hn::AverageRound(low, hn::Set(words, 16383)));
  const auto green = hn::MulHigh(cb, by_cb) + hn::MulHigh(cr, by_cr) + hn::BitCast(tag, carry) - cr;
  const auto store = [&](std::size_t c, auto change) HWY_ATTR {
    hn::StoreU(hn::DemoteTo(bytes, y + change), bytes, out + c * plane_size + x);
  };
  store(0, cr + rounded(cr, 91881 - 65536));
  store(1, green);
  store(2, cb + cb + rounded(cb, 116130 - 2 * 65536));
}

void convert_ycc_row(YccRow row, std::size_t width, std::uint8_t* out, std::size_t plane_size) {
  const hn::ScalableTag<std::int16_t> tag;
  const std::size_t lanes = hn::Lanes(tag);
  if (width < lanes) {
    for (std::size_t x = 0; x < width; ++x) {
      convert_ycc(hn::CappedTag<std::int16_t, 1>(), row, x, out, plane_size);
    }
    return;
  }
  for (std::size_t next = 0; next < width; next += lanes) {
    convert_ycc(tag, row, HWY_MIN(next, width - lanes), out, plane_size);
  }
}

}  // namespace feedline::io::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::io {
namespace {

HWY_EXPORT(split_colors);
HWY_EXPORT(convert_ycc_row);

void copy_channel(const std::uint8_t* first, std::size_t step, std::size_t width,
                  std::uint8_t* out) {
  if (step == 1) {
    std::memcpy(out, first, width);
  } else {
    for (std::size_t x = 0; x < width; ++x) out[x] = first[x * step];
  }
}

void weigh_colors(const std::uint8_t* pixel, std::size_t step, std::size_t width,
                  std::uint8_t* out) {
  for (std::size_t x = 0; x < width; ++x, pixel += step) {
    const int luma = pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471;  // ITU-R BT.601
    out[x] = static_cast<std::uint8_t>((luma + 0x8000) >> 16);
  }
}

}  // namespace

void ycc_to_planes(YccRow row, std::size_t width, std::uint8_t* out, std::size_t plane_size) {
  HWY_DYNAMIC_DISPATCH(convert_ycc_row)(row, width, out, plane_size);
}

void split_channels(const std::uint8_t* pixels, int stored, std::size_t width, std::uint8_t* out,
                    int wanted, std::size_t plane_size) {
  const auto step = static_cast<std::size_t>(stored);
  const std::size_t colors = wanted >= 3 ? 3 : 1;
  if (stored < 3) {
    for (std::size_t c = 0; c < colors; ++c)
      copy_channel(pixels, step, width, out + c * plane_size);
  } else if (colors == 3) {
    HWY_DYNAMIC_DISPATCH(split_colors)(pixels, step, width, out, plane_size);
  } else {
    weigh_colors(pixels, step, width, out);
  }

  if (wanted % 2 != 0) return;
  std::uint8_t* alpha = out + colors * plane_size;
  if (stored % 2 == 0) {
    copy_channel(pixels + step - 1, step, width, alpha);
  } else {
    std::memset(alpha, 255, width);
  }
}

}  // namespace feedline::io
#endif
