#include "vision/kernels/color.h"

#include <algorithm>

#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/color.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

/// Calls `visit` with one vector of each colour at a time. The last vectors are filled up with
/// black.
template <bool kChanges, class Visit>
HWY_INLINE void each_vector(Planes rgb, const Visit& visit) {
  const std::size_t count = area(rgb.size);
  std::size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    visit(rgb.data + at, rgb.data + count + at, rgb.data + 2 * count + at);
  }
  std::uint8_t rest[3][kLanes] = {};
  for (int c = 0; c < 3; ++c) std::memcpy(rest[c], rgb.plane(c) + at, count - at);
  visit(rest[0], rest[1], rest[2]);
  for (int c = 0; c < 3 && kChanges; ++c) std::memcpy(rgb.plane(c) + at, rest[c], count - at);
}

/// ITU-R 601 luma with weights of 16 bits. Every sum is exact in a float.
HWY_INLINE Ints gray_of(Floats red, Floats green, Floats blue) {
  const Floats sum = red * floats(19595) + green * floats(38470) + blue * floats(7471);
  return hn::ShiftRight<16>(hn::ConvertTo(kInts, sum + floats(32768)));
}

void saturate_planes(Planes rgb, float factor) {
  each_vector<true>(rgb, [factor](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    const Floats red = load_floats(r);
    const Floats green = load_floats(g);
    const Floats blue = load_floats(b);
    const Floats gray = hn::ConvertTo(kFloats, gray_of(red, green, blue));
    store_bytes(blended(gray, red, factor), r);
    store_bytes(blended(gray, green, factor), g);
    store_bytes(blended(gray, blue, factor), b);
  });
}

std::uint64_t sum_planes(Planes rgb) {
  std::uint64_t total = 0;
  Ints sums = ints(0);
  std::uint32_t added = 0;
  const auto carry = [&]() HWY_ATTR {
    total += hn::GetLane(hn::SumOfLanes(kInts, sums));
    sums = ints(0);
  };
  each_vector<false>(rgb, [&](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    sums = sums + gray_of(load_floats(r), load_floats(g), load_floats(b));
    if (++added % 4096 == 0) carry();
  });
  carry();
  return total;
}

/// `share * 255` rounded down, as if the product were exact.
HWY_INLINE Floats to_level(Floats share) {
  const Floats near = hn::Floor(share * floats(255) + floats(0.5));
  return near - hn::IfThenElseZero(share * floats(256) - near < share, floats(1));
}

/// The hue as a share of a turn. One step of it moves a colour by up to 6, so it is rounded at the
/// very places where Pillow rounds it.
HWY_INLINE Floats hue_of(Floats red, Floats green, Floats blue, Floats most, Floats spread) {
  const auto is_red = red == most;
  const auto is_green = green == most;
  const Floats sixths = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, floats(2), floats(4)));
  const Floats next = hn::IfThenElse(is_red, green, hn::IfThenElse(is_green, blue, red));
  const Floats previous = hn::IfThenElse(is_red, blue, hn::IfThenElse(is_green, red, green));
  const Floats gap = (most - hn::Max(next, previous)) / hn::Max(spread, floats(1));
  const Floats angle =
      hn::IfThenElse(next < previous, sixths - floats(1) + gap, sixths + floats(1) - gap);
  const Floats turn = angle / floats(6);
  return turn + hn::IfThenElseZero(turn < floats(0), floats(1));
}

void shift_planes(Planes rgb, int steps) {
  each_vector<true>(rgb, [steps](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    const Floats red = load_floats(r);
    const Floats green = load_floats(g);
    const Floats blue = load_floats(b);
    const Floats most = hn::Max(red, hn::Max(green, blue));
    const Floats spread = most - hn::Min(red, hn::Min(green, blue));
    const Floats depth = most * to_level(spread / hn::Max(most, floats(1)));
    const Ints hue = hn::ConvertTo(kInts, to_level(hue_of(red, green, blue, most, spread)));
    const Floats angle = hn::ConvertTo(kFloats, (hue + ints(steps)) & ints(255)) * floats(6);
    // A turn is now 6 * 255. A colour is lowest for a third of it, and rises on either side.
    const auto from = [&](float place) HWY_ATTR { return hn::Abs(angle - floats(place)); };
    const auto put = [&](Floats ramp, std::uint8_t* out) HWY_ATTR {
      const Floats lack = hn::Min(hn::Max(ramp, floats(0)), floats(255));
      store_bytes(hn::NearestInt(most - depth * lack * floats(1.0F / (255 * 255))), out);
    };
    put(floats(510) - from(765), r);
    put(from(510) - floats(255), g);
    put(from(1020) - floats(255), b);
  });
}

#if HWY_TARGET != HWY_SCALAR

constexpr hn::ScalableTag<std::uint8_t> kAllBytes;
using Bytes = hn::Vec<decltype(kAllBytes)>;

/// Looks up in the `kSize` entries at `table`. A shuffle serves 16, and each higher bit picks a
/// half.
template <int kSize>
HWY_INLINE Bytes pick(const std::uint8_t* table, Bytes values, Bytes low_bits) {
  if constexpr (kSize == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(kAllBytes, table), low_bits);
  } else {
    return hn::IfThenElse(hn::TestBit(values, hn::Set(kAllBytes, kSize / 2)),
                          pick<kSize / 2>(table + kSize / 2, values, low_bits),
                          pick<kSize / 2>(table, values, low_bits));
  }
}

#endif

void look_up_bytes(const Table& table, std::uint8_t* values, std::size_t count) {
  alignas(16) const Table own = table;
  std::size_t at = 0;
#if HWY_TARGET != HWY_SCALAR
  for (constexpr std::size_t kStep = hn::MaxLanes(kAllBytes); at + kStep <= count; at += kStep) {
    const Bytes bytes = hn::LoadU(kAllBytes, values + at);
    hn::StoreU(pick<256>(own.data(), bytes, bytes & hn::Set(kAllBytes, 15)), kAllBytes,
               values + at);
  }
#endif
  for (; at < count; ++at) values[at] = own[values[at]];
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::vision {

HWY_EXPORT(look_up_bytes);
HWY_EXPORT(saturate_planes);
HWY_EXPORT(shift_planes);
HWY_EXPORT(sum_planes);

void look_up(const Table& table, std::uint8_t* values, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(look_up_bytes)(table, values, count);
}

void saturate(Planes rgb, float factor) { HWY_DYNAMIC_DISPATCH(saturate_planes)(rgb, factor); }
void shift_hue(Planes rgb, int steps) { HWY_DYNAMIC_DISPATCH(shift_planes)(rgb, steps); }
std::uint64_t sum_of_grays(Planes rgb) { return HWY_DYNAMIC_DISPATCH(sum_planes)(rgb); }

}  // namespace feedline::vision
#endif
