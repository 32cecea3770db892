#include "vision/transforms/box_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "feedline/core/errors.h"
#include "vision/inputs.h"

namespace feedline::vision {
namespace {

using Four = std::array<double, 4>;

Box box_from(const Four& numbers, BoxFormat format, std::size_t index) {
  const auto [x, y, third, fourth] = numbers;
  if (format == BoxFormat::kXyxy) return {x, y, third, fourth, index};
  if (format == BoxFormat::kXywh) return {x, y, x + third, y + fourth, index};
  return {x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2, index};
}

Four numbers_of(const Box& box, BoxFormat format) {
  const double width = box.right - box.left;
  const double height = box.bottom - box.top;
  if (format == BoxFormat::kXyxy) return {box.left, box.top, box.right, box.bottom};
  if (format == BoxFormat::kXywh) return {box.left, box.top, width, height};
  return {box.left + width / 2, box.top + height / 2, width, height};
}

/// Appends the numbers in nested lists and tensors, and returns false if there is anything else.
bool flatten(const Value& field, std::vector<double>& numbers) {
  const Value value = unpacked(field);
  if (value.is_sequence()) {
    return std::ranges::all_of(value.as_list(),
                               [&](const Value& item) { return flatten(item, numbers); });
  }
  if (value.is(Value::Kind::kTensor)) {
    std::ranges::copy(numbers_in(value.as_tensor()), std::back_inserter(numbers));
  } else if (value.is(Value::Kind::kInt) || value.is(Value::Kind::kFloat)) {
    numbers.push_back(value.as_float());
  } else {
    return false;
  }
  return true;
}

/// The items of a list or the rows of a tensor, if `value` has any such thing.
std::optional<List> rows_in(const Value& value) {
  if (value.is_sequence()) return value.as_list();
  if (!value.is(Value::Kind::kTensor) || value.as_tensor().ndim() == 0) return std::nullopt;
  const Tensor all = value.as_tensor().contiguous();
  List rows;
  for (std::int64_t i = 0; i < all.shape()[0]; ++i) rows.emplace_back(all.row(i));
  return rows;
}

}  // namespace

BoxField::BoxField(Value field, BoxFormat format, const std::string& name)
    : field_(std::move(field)),
      format_(role_of(field_) == Role::kBoxes ? box_format_of(field_) : format) {
  const Value plain = unpacked(field_);
  const auto refusal = [&] {
    return TypeError(fmt::format("{} must have shape (N, 4), but is {}", name, to_string(plain)));
  };
  const std::optional<List> rows = rows_in(plain);
  if (!rows) throw refusal();
  if (plain.is(Value::Kind::kTensor) && plain.as_tensor().dtype() == DType::kFloat64) {
    dtype_ = DType::kFloat64;
  }
  for (const Value& row : *rows) {
    std::vector<double> n;
    if (!flatten(row, n) || n.size() != 4) throw refusal();
    const Box box = box_from({n[0], n[1], n[2], n[3]}, format_, boxes_.size());
    if (!std::isfinite(n[0] + n[1] + n[2] + n[3]) || box.right < box.left || box.bottom < box.top) {
      throw DataError(fmt::format(
          "{} has the box ({}, {}, {}, {}), whose size is negative or not finite. Check box_format",
          name, n[0], n[1], n[2], n[3]));
    }
    boxes_.push_back(box);
  }
}

Value BoxField::holding(const Boxes& boxes, Size canvas) const {
  const Tensor result = Tensor::empty(dtype_, {std::ssize(boxes), 4});
  std::byte* out = result.storage().data();
  for (const Box& box : boxes) {
    for (const double number : numbers_of(box, format_)) {
      store_number(dtype_, number, out);
      out += item_size(dtype_);
    }
  }
  return in_type_of(field_, result, canvas);
}

Value of_kept_boxes(const Value& field, const Boxes& kept, std::size_t count,
                    const std::string& name) {
  const Value plain = unpacked(field);
  const std::optional<List> rows = rows_in(plain);
  if (!rows) {
    throw TypeError(
        fmt::format("{} must be a list or a tensor with an item for each box, but is {}", name,
                    to_string(plain)));
  }
  if (rows->size() != count) {
    throw DataError(
        fmt::format("{} has {} items, but there are {} boxes", name, rows->size(), count));
  }
  if (kept.size() == count) return field;
  List items;
  for (const Box& box : kept) items.push_back((*rows)[box.index]);
  if (plain.is(Value::Kind::kList)) return items;
  if (plain.is(Value::Kind::kTuple)) return Value::tuple(std::move(items));

  Shape shape = plain.as_tensor().shape();
  shape[0] = std::ssize(items);
  Tensor result = Tensor::empty(plain.as_tensor().dtype(), std::move(shape));
  for (std::int64_t i = 0; i < std::ssize(items); ++i) {
    items[i].as_tensor().copy_to(result.row(i).storage().data());
  }
  result.set_origin(plain.as_tensor().framework());
  return result;
}

}  // namespace feedline::vision
