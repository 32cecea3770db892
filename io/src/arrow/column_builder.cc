#include "arrow/column_builder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/json.h"

namespace feedline::io {
namespace {

using ExtentKind = Extents::Kind;

void expect_layout(bool holds) {
  if (!holds) throw DataError("is damaged: its arrays do not fit its type");
}

std::optional<DType> number_type(std::string_view format) {
  constexpr std::string_view kLetters = "bCSILcsilefg";
  constexpr std::array kTypes{DType::kBool,   DType::kUInt8,   DType::kUInt16,  DType::kUInt32,
                              DType::kUInt64, DType::kInt8,    DType::kInt16,   DType::kInt32,
                              DType::kInt64,  DType::kFloat16, DType::kFloat32, DType::kFloat64};
  const std::size_t at = format.size() == 1 ? kLetters.find(format) : kLetters.npos;
  return at == kLetters.npos ? std::nullopt : std::optional(kTypes[at]);
}

/// The number after a format's last colon or comma.
std::size_t last_number(std::string_view format) {
  format.remove_prefix(format.find_last_of(":,") + 1);
  std::uint32_t number = 0;
  expect_layout(std::from_chars(format.begin(), format.end(), number).ec == std::errc());
  return number;
}

/// Metadata is a count, and then each key and value after its length.
std::optional<std::string_view> metadata_of(const ArrowSchema& type, std::string_view key) {
  if (type.metadata == nullptr) return std::nullopt;
  const char* next = type.metadata;
  const auto number = [&] { return element_of<std::uint32_t>(std::exchange(next, next + 4), 0); };
  const auto text = [&] {
    const std::size_t size = number();
    return std::string_view(std::exchange(next, next + size), size);
  };
  for (std::uint32_t left = number(); left > 0; --left) {
    const bool found = text() == key;
    if (const std::string_view value = text(); found) return value;
  }
  return std::nullopt;
}

std::optional<std::string_view> extension_name(const ArrowSchema& type) {
  return metadata_of(type, "ARROW:extension:name");
}

/// The shape in which a fixed-shape tensor of `size` numbers is stored. Empty for any other list.
Shape tensor_shape(const ArrowSchema& type, std::size_t size) {
  if (extension_name(type) != "arrow.fixed_shape_tensor") return {};
  const Value details = parse_json(metadata_of(type, "ARROW:extension:metadata").value_or(""));
  const Value* extents = details.is(Value::Kind::kDict) ? details.as_dict().find("shape") : nullptr;
  expect_layout(extents != nullptr && extents->is_sequence());
  Shape shape;
  std::size_t product = 1;
  for (const Value& extent : extents->as_list()) {
    expect_layout(extent.is(Value::Kind::kInt) && extent.as_int() >= 0 &&
                  !__builtin_mul_overflow(product, shape.emplace_back(extent.as_int()), &product));
  }
  expect_layout(product == size);
  return shape;
}

}  // namespace

ArrowSlice field_of(const ArrowSlice& parent, std::size_t index) {
  const ArrowArray& field = *parent.array.children[index];
  expect_layout(field.length - parent.array.length >= parent.array.offset);
  return {field, static_cast<std::size_t>(parent.array.offset) + parent.skipped};
}

ArrowColumnPtr ColumnBuilder::build(const ArrowSchema& type, const ArrowSlice& slice) {
  const ArrowArray& array = slice.array;
  expect_layout(array.length >= 0 && array.offset >= 0 && array.n_children == type.n_children &&
                (array.dictionary == nullptr) == (type.dictionary == nullptr));
  ArrowColumnPtr column = layout(type, slice);
  if (!column) return nullptr;
  const NumberColumn* numbers = column->numbers();
  const bool is_tensor = numbers != nullptr && numbers != column.get();
  foreign_ |= extension_name(type) && !is_tensor;
  const bool lacks_nan = is_tensor || (numbers != nullptr && !numbers->has_nan());
  gaps_ |= lacks_nan && column->has_null({0, column->size()});
  return column;
}

ArrowColumnPtr ColumnBuilder::layout(const ArrowSchema& type, const ArrowSlice& slice) {
  const std::string_view format = type.format;
  if (type.dictionary != nullptr) {
    const std::optional<DType> dtype = number_type(format);
    expect_layout(dtype && dtype < DType::kFloat16 && slice.array.n_buffers == 2);
    NumberColumnPtr indexes = number_column(slice, *dtype, false);
    ArrowColumnPtr values = build(*type.dictionary, {*slice.array.dictionary});
    if (!values) return nullptr;
    gaps_ |= values->numbers() != nullptr && indexes->has_null({0, indexes->size()});
    return dictionary_column(slice, std::move(indexes), std::move(values));
  }
  if (format == "+s") return record(type, slice, true);
  if (format == "+l" || format == "+m") return list(type, slice, {ExtentKind::kOffsets32});
  if (format == "+L") return list(type, slice, {ExtentKind::kOffsets64});
  if (format.starts_with("+w:")) return list(type, slice, {.fixed_size = last_number(format)});
  return format.starts_with("+") ? nullptr : flat(format, slice);
}

ArrowColumnPtr ColumnBuilder::flat(std::string_view format, const ArrowSlice& slice) {
  if (format == "n") return null_column(slice);
  const auto is_one_of = [&](auto... formats) { return ((format == formats) || ...); };
  const bool is_text = is_one_of("u", "U", "vu");
  expect_layout(slice.array.n_buffers >= (is_text || is_one_of("z", "Z", "vz") ? 3 : 2));
  if (is_one_of("u", "z")) return binary_column(slice, {ExtentKind::kOffsets32}, is_text);
  if (is_one_of("U", "Z")) return binary_column(slice, {ExtentKind::kOffsets64}, is_text);
  if (is_one_of("vu", "vz")) return binary_view_column(slice, is_text);
  const auto bytes = [&](std::size_t size) {
    return binary_column(slice, {.fixed_size = size}, false);
  };
  if (format.starts_with("w:")) return bytes(last_number(format));
  if (const std::optional<DType> dtype = number_type(format)) {
    foreign_ |= dtype == DType::kFloat16 && !typed_;
    return number_column(slice, *dtype, typed_);
  }

  // What is left are decimals, intervals, dates, times and durations.
  foreign_ = true;
  if (format.starts_with("d:")) {
    return bytes(std::ranges::count(format, ',') == 2 ? last_number(format) / 8 : 16);
  }
  if (is_one_of("tiD", "tin")) return bytes(format == "tiD" ? 8 : 16);
  if (!format.starts_with("t")) return nullptr;
  const bool is_short = is_one_of("tdD", "tts", "ttm", "tiM");
  return number_column(slice, is_short ? DType::kInt32 : DType::kInt64, false);
}

ArrowColumnPtr ColumnBuilder::list(const ArrowSchema& type, const ArrowSlice& slice,
                                   Extents extents) {
  const bool is_fixed = extents.kind == ExtentKind::kFixed;
  expect_layout(type.n_children == 1 && (is_fixed || slice.array.n_buffers == 2));
  const ArrowSlice children{*slice.array.children[0]};
  const bool had_gaps = gaps_;
  ArrowColumnPtr items = std::string_view(type.format) == "+m"
                             ? record(*type.children[0], children, false)
                             : build(*type.children[0], children);
  if (!items) return nullptr;
  if (items->numbers() != items.get()) return list_column(slice, extents, std::move(items));
  // A null among a tensor's numbers is an error of its row.
  gaps_ = had_gaps;
  return list_column(slice, extents, std::move(items),
                     is_fixed ? tensor_shape(type, extents.fixed_size) : Shape());
}

ArrowColumnPtr ColumnBuilder::record(const ArrowSchema& type, const ArrowSlice& slice,
                                     bool has_names) {
  expect_layout(slice.array.n_children == type.n_children);
  List names;
  std::vector<ArrowColumnPtr> fields;
  for (std::size_t i = 0; std::cmp_less(i, type.n_children); ++i) {
    const Value name = Value::interned(field_name(*type.children[i]));
    if (has_names && std::ranges::count(names, name) > 0) return nullptr;
    names.push_back(name);
    if (!fields.emplace_back(build(*type.children[i], field_of(slice, i)))) return nullptr;
  }
  return struct_column(slice, has_names ? std::optional(std::move(names)) : std::nullopt,
                       std::move(fields));
}

}  // namespace feedline::io
