#include "text/csv_numbers.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "text/encoding.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

/// The least magnitude that rounds to infinity in a floating-point type. Nothing for other types.
std::optional<double> overflow_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x1.ffep15;
    case DType::kBFloat16:
      return 0x1.ffp127;
    case DType::kFloat32:
      return 0x1.ffffffp127;
    case DType::kFloat64:
      return std::numeric_limits<double>::infinity();
    default:
      return std::nullopt;
  }
}

Value as_tensor(long double number, DType dtype) {
  Tensor tensor = Tensor::empty(dtype, {});
  store_number(dtype, number, tensor.storage().data());
  return tensor;
}

std::optional<Value> float_in(std::string_view text, DType dtype, double overflow) {
  std::optional<double> number =
      text.empty() ? std::numeric_limits<double>::quiet_NaN() : whole_text_as<double>(text);
  // `from_chars` also refuses what is too close to zero for a double.
  if (const auto wide = number ? std::nullopt : whole_text_as<long double>(text);
      wide && std::fabs(*wide) < 1) {
    number = static_cast<double>(*wide);
  }
  if (!number || (std::isfinite(*number) && std::fabs(*number) >= overflow)) return std::nullopt;
  return dtype == DType::kFloat64 ? Value(*number) : as_tensor(*number, dtype);
}

std::optional<Value> integer_in(std::string_view text, DType dtype) {
  // pandas writes "3.0" for the integers of a column that once had a gap. "3.000" may mean 3,000.
  if (text.ends_with(".0") || text.ends_with(".00")) text = text.substr(0, text.rfind('.'));
  const auto number = whole_text_as<std::int64_t>(text);
  if (dtype == DType::kInt64) return number;
  try {
    if (number) return as_tensor(static_cast<long double>(*number), dtype);
    const auto large = whole_text_as<std::uint64_t>(text);
    if (large) return as_tensor(static_cast<long double>(*large), dtype);
  } catch (const std::invalid_argument&) {
    // It is outside the type's range.
  }
  return std::nullopt;
}

std::optional<Value> bool_in(std::string_view text) {
  if (text == "1" || text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "0" || text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

}  // namespace

Value parse_cell(std::string_view cell, DType dtype, std::string_view column) {
  std::string_view text = trim(cell);
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const std::optional<double> overflow = overflow_of(dtype);
  std::optional<Value> value = overflow                ? float_in(text, dtype, *overflow)
                               : dtype == DType::kBool ? bool_in(text)
                                                       : integer_in(text, dtype);
  if (value) return std::move(*value);
  if (text.empty()) {
    throw DataError(
        fmt::format("the column '{}' is empty, and {} has no NaN; give it a float type in dtypes",
                    column, name_of(dtype)));
  }
  throw DataError(fmt::format(
      "the column '{}' has {}, which does not fit {}; mend the cell, or leave the column out of "
      "dtypes and convert it in a map",
      column, excerpt(cell), name_of(dtype)));
}

}  // namespace feedline::io
