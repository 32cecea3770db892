#include "feedline/core/dtype.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace feedline {
namespace {

enum Code : std::uint8_t { kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kComplex = 5, kBool = 6 };

struct DTypeInfo {
  std::string_view name;
  Code code;
  std::uint8_t size;
};

constexpr std::array<DTypeInfo, kDTypeCount> kFacts{{
    {"bool", kBool, 1},
    {"uint8", kUInt, 1},
    {"uint16", kUInt, 2},
    {"uint32", kUInt, 4},
    {"uint64", kUInt, 8},
    {"int8", kInt, 1},
    {"int16", kInt, 2},
    {"int32", kInt, 4},
    {"int64", kInt, 8},
    {"float16", kFloat, 2},
    {"bfloat16", kBFloat, 2},
    {"float32", kFloat, 4},
    {"float64", kFloat, 8},
    {"complex64", kComplex, 8},
    {"complex128", kComplex, 16},
}};

const DTypeInfo& facts(DType dtype) { return kFacts[static_cast<std::size_t>(dtype)]; }

template <class Predicate>
std::optional<DType> find_dtype(Predicate matches) {
  const auto found = std::ranges::find_if(kFacts, matches);
  if (found == kFacts.end()) return std::nullopt;
  return static_cast<DType>(found - kFacts.begin());
}

/// The nearest 16-bit float that has `digits` bits of mantissa.
std::uint16_t to_half(double number, int digits) {
  const int bias = (1 << (14 - digits)) - 1;
  const int infinity = (2 * bias + 1) << digits;
  int bits = infinity;
  if (std::isnan(number)) {
    bits = infinity | (1 << (digits - 1));
  } else if (!std::isinf(number)) {
    const int exponent = number == 0 ? 1 - bias : std::max(std::ilogb(number), 1 - bias);
    const auto mantissa = std::lrint(std::ldexp(std::fabs(number), digits - exponent));
    bits = std::min(((exponent + bias - 1) << digits) + static_cast<int>(mantissa), infinity);
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(number) ? 0x8000 : 0));
}

void store_integer(DType dtype, long double number, std::byte* out) {
  const DTypeInfo& type = facts(dtype);
  const int bits = type.code == kBool ? 1 : 8 * type.size - (type.code == kInt ? 1 : 0);
  const long double limit = std::ldexp(1.0L, bits);
  if (number != std::floor(number) || number >= limit ||
      number < (type.code == kInt ? -limit : 0)) {
    throw std::invalid_argument(fmt::format("{} does not fit in {}", number, type.name));
  }
  static_assert(std::endian::native == std::endian::little);
  const std::uint64_t wide = number < 0
                                 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(number))
                                 : static_cast<std::uint64_t>(number);
  std::memcpy(out, &wide, type.size);
}

}  // namespace

std::size_t item_size(DType dtype) noexcept { return facts(dtype).size; }
std::string_view name_of(DType dtype) noexcept { return facts(dtype).name; }
std::uint8_t dlpack_code(DType dtype) noexcept { return facts(dtype).code; }

std::optional<DType> dtype_named(std::string_view name) noexcept {
  return find_dtype([&](const DTypeInfo& type) { return type.name == name; });
}

std::optional<DType> dtype_from_dlpack(std::uint8_t code, std::uint8_t bits) noexcept {
  return find_dtype(
      [&](const DTypeInfo& type) { return type.code == code && type.size * 8 == bits; });
}

void store_number(DType dtype, long double number, std::byte* out) {
  const auto write = [&](auto element) {
    std::memset(out, 0, item_size(dtype));
    std::memcpy(out, &element, sizeof element);
  };
  switch (dtype) {
    case DType::kFloat16:
      return write(to_half(static_cast<double>(number), 10));
    case DType::kBFloat16:
      return write(to_half(static_cast<double>(number), 7));
    case DType::kFloat32:
    case DType::kComplex64:
      return write(static_cast<float>(number));
    case DType::kFloat64:
    case DType::kComplex128:
      return write(static_cast<double>(number));
    default:
      return store_integer(dtype, number, out);
  }
}

}  // namespace feedline
