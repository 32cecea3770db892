#include "operators/collating/promotion.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace feedline::engine {
namespace {

// DType lists the bool, the unsigned and signed integers, the floats and the complex types in that
// order, and each group from its narrowest.
bool is_float(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
bool is_wide_unsigned(DType dtype) { return dtype >= DType::kUInt16 && dtype <= DType::kUInt64; }

float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto mantissa = static_cast<float>(bits & 1023);
  float size = std::ldexp(mantissa + (exponent > 0 ? 1024.0F : 0.0F), std::max(exponent, 1) - 25);
  if (exponent == 31) size = mantissa == 0 ? std::numeric_limits<float>::infinity() : std::nanf("");
  return (bits >> 15) != 0 ? -size : size;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

/// Calls `use` with each number in the contiguous `tensor`, and so twice for a complex element.
template <class Use>
void for_each_number(const Tensor& tensor, const Use& use) {
  const auto read = [&]<class Stored>(Stored stored, auto decode) {
    for (std::size_t at = 0; at < tensor.storage().size(); at += sizeof stored) {
      std::memcpy(&stored, tensor.storage().data() + at, sizeof stored);
      use(decode(stored));
    }
  };
  const auto as_is = [](auto number) { return +number; };
  switch (tensor.dtype()) {
    case DType::kBool:
      return read(std::uint8_t{}, [](std::uint8_t byte) { return byte != 0 ? 1 : 0; });
    case DType::kUInt8:
      return read(std::uint8_t{}, as_is);
    case DType::kUInt16:
      return read(std::uint16_t{}, as_is);
    case DType::kUInt32:
      return read(std::uint32_t{}, as_is);
    case DType::kUInt64:
      return read(std::uint64_t{}, as_is);
    case DType::kInt8:
      return read(std::int8_t{}, as_is);
    case DType::kInt16:
      return read(std::int16_t{}, as_is);
    case DType::kInt32:
      return read(std::int32_t{}, as_is);
    case DType::kInt64:
      return read(std::int64_t{}, as_is);
    case DType::kFloat16:
      return read(std::uint16_t{}, from_float16);
    case DType::kBFloat16:
      return read(std::uint16_t{}, from_bfloat16);
    case DType::kFloat32:
    case DType::kComplex64:
      return read(float{}, as_is);
    case DType::kFloat64:
    case DType::kComplex128:
      return read(double{}, as_is);
  }
}

/// Writes the numbers of `from` to `to` as T, each followed by `kZeros` zeros.
template <class T, std::size_t kZeros = 0>
void write_as(const Tensor& from, const Tensor& to) {
  std::byte* out = to.storage().data();
  for_each_number(from, [&](auto number) {
    const std::array<T, 1 + kZeros> element{static_cast<T>(number)};
    std::memcpy(out, element.data(), sizeof element);
    out += sizeof element;
  });
}

/// Through float32, as PyTorch rounds.
void write_as_16_bit_float(const Tensor& from, const Tensor& to) {
  std::byte* out = to.storage().data();
  for_each_number(from, [&](auto number) {
    store_number(to.dtype(), static_cast<float>(number), out);
    out += 2;
  });
}

}  // namespace

std::optional<DType> common_dtype(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == high) return low;
  if ((is_wide_unsigned(low) || is_wide_unsigned(high)) && !is_float(high)) return std::nullopt;
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (low == DType::kFloat64 && high == DType::kComplex64) return DType::kComplex128;
  return high;
}

Tensor promoted(const Tensor& tensor, DType dtype) {
  const Tensor from = tensor.contiguous();
  Tensor to = Tensor::empty(dtype, tensor.shape());
  const auto write = [&]() -> void (*)(const Tensor&, const Tensor&) {
    switch (dtype) {
      case DType::kUInt8:
      case DType::kInt8:
        return write_as<std::uint8_t>;
      case DType::kInt16:
        return write_as<std::int16_t>;
      case DType::kInt32:
        return write_as<std::int32_t>;
      case DType::kInt64:
        return write_as<std::int64_t>;
      case DType::kFloat32:
        return write_as<float>;
      case DType::kFloat64:
        return write_as<double>;
      case DType::kComplex64:
        return write_as<float, 1>;
      case DType::kComplex128:
        if (from.dtype() == DType::kComplex64) return write_as<double>;
        return write_as<double, 1>;
      default:
        return write_as_16_bit_float;
    }
  };
  write()(from, to);
  return to;
}

}  // namespace feedline::engine
