#include "vision/kernels/floats.h"

#include "vision/kernels/targets.h"
#define HWY_TARGET_INCLUDE "vision/kernels/floats.cc"
#include <hwy/foreach_target.h>

#include "vision/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::vision::HWY_NAMESPACE {

constexpr hn::Rebind<std::uint16_t, decltype(kInts)> kWordPerInt;
using Halves = hn::Vec<decltype(kWordPerInt)>;

HWY_INLINE Ints bits_of(Floats values) { return hn::BitCast(kInts, values); }
HWY_INLINE Floats floats_of(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Ints sign_of(Ints bits) { return hn::ShiftRight<16>(bits) & ints(0x8000); }

/// Drops the last `kBits` of a magnitude, and rounds a tie to even.
template <int kBits>
HWY_INLINE Ints shortened(Ints bits) {
  return hn::ShiftRight<kBits>(bits + ints((1 << (kBits - 1)) - 1) +
                               (hn::ShiftRight<kBits>(bits) & ints(1)));
}

constexpr std::int32_t kMagnitude = 0x7fffffff;
constexpr std::int32_t kInfinity = 0x7f800000;

struct Float32 {
  static constexpr auto kTag = kFloats;
  static HWY_INLINE Floats widen(Floats values) { return values; }
  static HWY_INLINE Floats narrow(Floats values) { return values; }
};

// Highway's own conversions to 16 bits round differently from one processor to the next.

struct BFloat16 {
  static constexpr auto kTag = kWordPerInt;
  static HWY_INLINE Floats widen(Halves values) {
    return floats_of(hn::ShiftLeft<16>(hn::PromoteTo(kInts, values)));
  }
  static HWY_INLINE Halves narrow(Floats values) {
    const Ints size = hn::Min(bits_of(values) & ints(kMagnitude), ints(kInfinity + 1));
    const Ints half = hn::IfThenElse(size > ints(kInfinity), ints(0x7fc0), shortened<16>(size));
    return hn::DemoteTo(kTag, half | sign_of(bits_of(values)));
  }
};

struct Float16 {
  static constexpr auto kTag = kWordPerInt;
  static constexpr std::int32_t kRebias = (127 - 15) << 23;

  static HWY_INLINE Floats widen(Halves values) {
    const Ints half = hn::PromoteTo(kInts, values);
    const Ints size = half & ints(0x7fff);
    const Ints moved = hn::ShiftLeft<13>(size);
    const Ints tiny = bits_of(hn::ConvertTo(kFloats, size) * floats(0x1p-24F));
    const Ints large =
        hn::IfThenElse(size > ints(0x7bff), moved | ints(kInfinity), moved + ints(kRebias));
    return floats_of(hn::IfThenElse(size < ints(0x400), tiny, large) |
                     hn::ShiftLeft<16>(half ^ size));
  }
  static HWY_INLINE Halves narrow(Floats values) {
    const Ints size = hn::Min(bits_of(values) & ints(kMagnitude), ints(kInfinity + 1));
    // Beside 0.5, a float's last bit is worth that of the smallest halves.
    const Ints tiny = bits_of(floats_of(size) + floats(0.5)) - bits_of(floats(0.5));
    const Ints large = hn::IfThenElse(size > ints(kInfinity), ints(0x7e00),
                                      hn::Min(shortened<13>(size - ints(kRebias)), ints(0x7c00)));
    const Ints half = hn::IfThenElse(size < ints(kRebias + (1 << 23)), tiny, large);
    return hn::DemoteTo(kTag, half | sign_of(bits_of(values)));
  }
};

template <class Format>
using Element = hn::TFromD<std::remove_const_t<decltype(Format::kTag)>>;

template <class Format>
void normalize_as(Planes in, std::span<const Affine> affines, bool channels_last,
                  std::byte* bytes) {
  auto* const out = reinterpret_cast<Element<Format>*>(bytes);
  const std::size_t count = area(in.size);
  const auto affine_of = [&](int channel) { return affines[channel % affines.size()]; };
  const auto converted = [&](int channel, Affine affine, std::size_t at) HWY_ATTR {
    return Format::narrow(load_floats(in.plane(channel) + at) * floats(affine.scale) +
                          floats(affine.bias));
  };
  std::size_t done = 0;
  if (channels_last && in.channels == 3) {
    const Affine rgb[] = {affine_of(0), affine_of(1), affine_of(2)};
    for (; done + kLanes <= count; done += kLanes) {
      hn::StoreInterleaved3(converted(0, rgb[0], done), converted(1, rgb[1], done),
                            converted(2, rgb[2], done), Format::kTag, out + 3 * done);
    }
  }
  for (int c = 0; c < in.channels; ++c) {
    const Affine affine = affine_of(c);
    for (std::size_t at = done; at < count; at += kLanes) {
      if (!channels_last) {
        store_some(converted(c, affine, at), Format::kTag, out + c * count + at, count - at);
        continue;
      }
      Element<Format> lanes[kLanes];
      hn::StoreU(converted(c, affine, at), Format::kTag, lanes);
      for (std::size_t i = 0; i < kLanes && at + i < count; ++i) {
        out[(at + i) * in.channels + c] = lanes[i];
      }
    }
  }
}

template <class Format>
void mix_as(const std::byte* own, const std::byte* other, std::size_t count, double share,
            std::byte* out) {
  using T = Element<Format>;
  const Floats own_share = floats(static_cast<float>(share));
  const Floats other_share = floats(static_cast<float>(1 - share));
  const auto load = [count](const std::byte* in, std::size_t at) HWY_ATTR {
    const T* from = reinterpret_cast<const T*>(in) + at;
    if (HWY_LIKELY(at + kLanes <= count)) return Format::widen(hn::LoadU(Format::kTag, from));
    T rest[kLanes] = {};
    std::memcpy(rest, from, (count - at) * sizeof(T));
    return Format::widen(hn::LoadU(Format::kTag, rest));
  };
  for (std::size_t at = 0; at < count; at += kLanes) {
    store_some(Format::narrow(load(other, at) * other_share + load(own, at) * own_share),
               Format::kTag, reinterpret_cast<T*>(out) + at, count - at);
  }
}

void normalize_any(Planes in, std::span<const Affine> affines, DType dtype, bool channels_last,
                   std::byte* out) {
  if (dtype == DType::kFloat16) return normalize_as<Float16>(in, affines, channels_last, out);
  if (dtype == DType::kBFloat16) return normalize_as<BFloat16>(in, affines, channels_last, out);
  normalize_as<Float32>(in, affines, channels_last, out);
}

void mix_any(const std::byte* own, const std::byte* other, std::size_t count, DType dtype,
             double share, std::byte* out) {
  if (dtype == DType::kFloat16) return mix_as<Float16>(own, other, count, share, out);
  if (dtype == DType::kBFloat16) return mix_as<BFloat16>(own, other, count, share, out);
  mix_as<Float32>(own, other, count, share, out);
}

}  // namespace feedline::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::vision {

HWY_EXPORT(normalize_any);
HWY_EXPORT(mix_any);

void normalize_planes(Planes in, std::span<const Affine> affines, DType dtype, bool channels_last,
                      std::byte* out) {
  HWY_DYNAMIC_DISPATCH(normalize_any)(in, affines, dtype, channels_last, out);
}

void mix_elements(const std::byte* own, const std::byte* other, std::size_t count, DType dtype,
                  double share, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(mix_any)(own, other, count, dtype, share, out);
}

}  // namespace feedline::vision
#endif
