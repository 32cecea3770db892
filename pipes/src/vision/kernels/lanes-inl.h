// What the kernels share. Highway includes it again for each instruction set, which the guard
// allows.
#if defined(FEEDLINE_VISION_LANES) == defined(HWY_TARGET_TOGGLE)
#ifdef FEEDLINE_VISION_LANES
#undef FEEDLINE_VISION_LANES
#else
#define FEEDLINE_VISION_LANES
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr hn::Rebind<float, decltype(kInts)> kFloats;
constexpr hn::Rebind<std::uint8_t, decltype(kInts)> kBytePerInt;
constexpr std::size_t kLanes = hn::MaxLanes(kInts);
using Ints = hn::Vec<decltype(kInts)>;
using Floats = hn::Vec<decltype(kFloats)>;

HWY_INLINE Ints ints(std::int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Floats floats(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Ints load_ints(const std::uint8_t* in) {
  return hn::PromoteTo(kInts, hn::LoadU(kBytePerInt, in));
}

HWY_INLINE Floats load_floats(const std::uint8_t* in) {
  return hn::ConvertTo(kFloats, load_ints(in));
}

/// Clips to the range of a byte.
HWY_INLINE void store_bytes(Ints values, std::uint8_t* out) {
  hn::StoreU(hn::DemoteTo(kBytePerInt, values), kBytePerInt, out);
}

/// Stores no more lanes than there is `room` for.
template <class Tag>
HWY_INLINE void store_some(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* out, std::size_t room) {
  if (HWY_LIKELY(room >= hn::MaxLanes(tag))) return hn::StoreU(values, tag, out);
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())];
  hn::StoreU(values, tag, lanes);
  std::memcpy(out, lanes, room * sizeof lanes[0]);
}

/// The nearest whole numbers, in the low bits of each lane. They must not be negative.
HWY_INLINE Ints low_bits_of(Floats values) { return hn::BitCast(kInts, values + floats(0x1p23F)); }

HWY_INLINE auto low_bytes_of(Ints values) {
  const hn::RebindToUnsigned<decltype(kInts)> words;
  return hn::TruncateTo(kBytePerInt, hn::BitCast(words, values));
}

/// Rounds numbers from 0 to 255, which is quicker than converting and clipping any numbers.
HWY_INLINE void store_levels(Floats levels, std::uint8_t* out) {
  hn::StoreU(low_bytes_of(low_bits_of(levels)), kBytePerInt, out);
}

HWY_INLINE Floats clipped(Floats values) {
  return hn::Min(hn::Max(values, floats(0)), floats(255));
}

/// Pillow's blend, which rounds down: `plain` at a factor of 0, and `image` at 1.
HWY_INLINE Floats blended(Floats plain, Floats image, float factor) {
  return hn::Floor(clipped(plain + floats(factor) * (image - plain)));
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
