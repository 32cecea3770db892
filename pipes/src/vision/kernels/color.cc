#include "vision/kernels/color.h"

#include <algorithm>

#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/color.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

/// A long chain of steps for one vector would leave the processor waiting. So a kernel goes over a
/// block of pixels several times, with a short chain each time.
constexpr std::size_t kBlock = 256;

/// Calls `visit` with one block of each colour at a time. The last is filled up with black.
template <bool kChanges, class Visit>
HWY_INLINE void each_block(Planes rgb, const Visit& visit) {
  const std::size_t count = area(rgb.size);
  for (std::size_t at = 0; at < count; at += kBlock) {
    std::uint8_t* planes[] = {rgb.plane(0) + at, rgb.plane(1) + at, rgb.plane(2) + at};
    const bool whole = count - at >= kBlock;
    std::uint8_t rest[3][kBlock];
    for (int c = 0; c < 3 && !whole; ++c) {
      std::fill(std::copy_n(planes[c], count - at, rest[c]), rest[c] + kBlock, 0);
      planes[c] = rest[c];
    }
    visit(planes[0], planes[1], planes[2]);
    for (int c = 0; c < 3 && kChanges && !whole; ++c) {
      std::copy_n(rest[c], count - at, rgb.plane(c) + at);
    }
  }
}

/// A float for each pixel of a block.
class Block {
 public:
  HWY_INLINE Floats get(std::size_t at) const { return hn::Load(kFloats, values_ + at); }
  HWY_INLINE void set(std::size_t at, Floats values) { hn::Store(values, kFloats, values_ + at); }

 private:
  HWY_ALIGN float values_[kBlock];
};

/// ITU-R 601 luma with weights of 16 bits. Every sum is exact in a float.
HWY_INLINE Floats gray_of(const std::uint8_t* r, const std::uint8_t* g, const std::uint8_t* b) {
  const auto part = [](const std::uint8_t* levels, float weight)
                        HWY_ATTR { return load_floats(levels) * floats(weight / 65536); };
  return hn::Floor((part(r, 19595) + part(g, 38470)) + (part(b, 7471) + floats(0.5)));
}

void saturate_planes(Planes rgb, float factor) {
  each_block<true>(rgb, [factor](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    Block gray;
    for (std::size_t i = 0; i < kBlock; i += kLanes) gray.set(i, gray_of(r + i, g + i, b + i));
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      for (std::uint8_t* levels : {r + i, g + i, b + i}) {
        store_levels(blended(gray.get(i), load_floats(levels), factor), levels);
      }
    }
  });
}

std::uint64_t sum_planes(Planes rgb) {
  std::uint64_t total = 0;
  each_block<false>(rgb, [&](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    Floats sums = floats(0);
    for (std::size_t i = 0; i < kBlock; i += kLanes) sums = sums + gray_of(r + i, g + i, b + i);
    total += static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(kFloats, sums)));
  });
  return total;
}

/// `share * 255` rounded down, as if the product were exact.
HWY_INLINE Floats to_level(Floats share) {
  const Floats near = hn::Floor(share * floats(255) + floats(0.5));
  return near - hn::IfThenElseZero(share * floats(256) - near < share, floats(1));
}

/// The hue in sixths of a turn, from -1 to 5.
HWY_INLINE Floats hue_of(Floats red, Floats green, Floats blue, Floats most, Floats spread) {
  const auto is_red = red == most;
  const auto is_green = green == most;
  const Floats sixths = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, floats(2), floats(4)));
  const Floats next = hn::IfThenElse(is_red, green, hn::IfThenElse(is_green, blue, red));
  const Floats previous = hn::IfThenElse(is_red, blue, hn::IfThenElse(is_green, red, green));
  const Floats gap = (most - hn::Max(next, previous)) / hn::Max(spread, floats(1));
  return hn::IfThenElse(next < previous, sixths - floats(1) + gap, sixths + floats(1) - gap);
}

/// One step of the hue moves a colour by up to 6, so it is rounded just where Pillow rounds it.
void shift_planes(Planes rgb, int steps) {
  each_block<true>(rgb, [steps](std::uint8_t* r, std::uint8_t* g, std::uint8_t* b) HWY_ATTR {
    Block value;
    Block depth;
    Block hue;
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      const Floats red = load_floats(r + i);
      const Floats green = load_floats(g + i);
      const Floats blue = load_floats(b + i);
      const Floats most = hn::Max(red, hn::Max(green, blue));
      const Floats spread = most - hn::Min(red, hn::Min(green, blue));
      value.set(i, most);
      depth.set(i, spread / hn::Max(most, floats(1)));
      hue.set(i, hue_of(red, green, blue, most, spread));
    }
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      depth.set(i, value.get(i) * to_level(depth.get(i)));
      const Floats turn = hue.get(i) / floats(6);
      hue.set(i, turn + hn::IfThenElseZero(turn < floats(0), floats(1)));
    }
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      const Ints shifted = (low_bits_of(to_level(hue.get(i))) + ints(steps)) & ints(255);
      hue.set(i, hn::ConvertTo(kFloats, shifted) * floats(6));
    }
    // A turn is now 6 * 255. A colour is lowest for a third of it, and rises on either side.
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      const auto from = [&](float place) HWY_ATTR { return hn::Abs(hue.get(i) - floats(place)); };
      const auto level = [&](Floats lack) HWY_ATTR {
        return value.get(i) - depth.get(i) * clipped(lack) * floats(1.0F / (255 * 255));
      };
      store_levels(level(floats(510) - from(765)), r + i);
      store_levels(level(from(510) - floats(255)), g + i);
      store_levels(level(from(1020) - floats(255)), b + i);
    }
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
