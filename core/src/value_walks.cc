// The operations that visit every part of a nested value.

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "boxes.h"
#include "feedline/core/errors.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/core/object.h"
#include "feedline/core/value.h"

namespace feedline {
namespace {

using Kind = Value::Kind;

bool is_number(const Value& value) {
  return value.is(Kind::kBool) || value.is(Kind::kInt) || value.is(Kind::kFloat);
}

long double as_number(const Value& value) {
  if (value.is(Kind::kBool)) return value.as_bool() ? 1 : 0;
  if (value.is(Kind::kInt)) return static_cast<long double>(value.as_int());
  return value.as_float();
}

[[noreturn]] void unordered(const std::string& a, const std::string& b) {
  throw TypeError(fmt::format("{} and {} cannot be put in order", a, b));
}

}  // namespace

std::string to_string(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Kind::kNone:
      return "None";
    case Kind::kBool:
      return value.as_bool() ? "True" : "False";
    case Kind::kInt:
      return std::to_string(value.as_int());
    case Kind::kFloat:
      return fmt::format("{}", value.as_float());
    case Kind::kStr:
      return fmt::format("'{}'", value.as_str());
    case Kind::kBytes:
      return fmt::format("<{} bytes>", value.as_bytes().size());
    case Kind::kTensor:
      return fmt::format("<{} tensor of shape {}>", name_of(value.as_tensor().dtype()),
                         to_string(value.as_tensor().shape()));
    case Kind::kObject:
      return fmt::format("<{}>", value.type_name());
    case Kind::kDict:
      for (const auto& [key, field] : value.as_dict()) {
        parts.push_back(to_string(key) + ": " + to_string(field));
      }
      return fmt::format("{{{}}}", fmt::join(parts, ", "));
    default:
      for (const Value& item : value.as_list()) parts.push_back(to_string(item));
      if (value.is(Kind::kList)) return fmt::format("[{}]", fmt::join(parts, ", "));
      return fmt::format("({}{})", fmt::join(parts, ", "), parts.size() == 1 ? "," : "");
  }
}

std::ostream& operator<<(std::ostream& out, const Value& value) { return out << to_string(value); }

std::size_t footprint(const Value& value) {
  if (const LazyRow* row = LazyRow::in(value)) return row->footprint();
  std::size_t total = value.kind() >= Kind::kStr ? kBoxedFootprint : sizeof(Value);
  switch (value.kind()) {
    case Kind::kStr:
      return total + value.as_str().size();
    case Kind::kBytes:
      return total + value.as_bytes().size();
    case Kind::kTensor: {
      // A view may be all that keeps a larger array alive.
      const Tensor& tensor = value.as_tensor();
      return total +
             std::max(tensor.nbytes(), tensor.original() ? tensor.original()->footprint() : 0);
    }
    case Kind::kObject:
      return total + value.as_object()->footprint();
    case Kind::kDict:
      for (const auto& field : value.as_dict()) total += sizeof(Value) + footprint(field.second);
      return total;
    case Kind::kList:
    case Kind::kTuple:
      for (const Value& item : value.as_list()) total += footprint(item);
      return total;
    default:
      return total;
  }
}

Value deep_copy(const Value& value) {
  if (value.is(Kind::kTensor)) return value.as_tensor().clone();
  if (value.is(Kind::kObject)) {
    ObjectPtr copy = value.as_object()->clone();
    return copy ? Value(std::move(copy)) : value;
  }
  // Sharing a part would write to its reference count. In a forked worker, each such write copies a
  // page, and an epoch would copy the whole of a list of paths.
  constexpr std::size_t kLongestCopied = 16384;
  if (value.is(Kind::kStr) && value.as_str().size() <= kLongestCopied) return value.as_str();
  if (value.is(Kind::kDict)) {
    Dict fields;
    fields.reserve(value.as_dict().size());
    for (const auto& [name, field] : value.as_dict()) fields.append(name, deep_copy(field));
    return fields;
  }
  if (!value.is_sequence()) return value;
  List items;
  items.reserve(value.as_list().size());
  for (const Value& item : value.as_list()) items.push_back(deep_copy(item));
  return value.is(Kind::kTuple) ? Value::tuple(std::move(items)) : Value(std::move(items));
}

Value unpacked(Value value) {
  if (!value.is(Kind::kObject)) return value;
  return value.as_object()->unpack().value_or(value);
}

bool less(const Value& a, const Value& b) {
  if (is_number(a) && is_number(b)) return as_number(a) < as_number(b);
  if (a.kind() == b.kind()) {
    if (a.is(Kind::kStr)) return a.as_str() < b.as_str();
    if (a.is(Kind::kBytes)) return a.as_bytes().view() < b.as_bytes().view();
    if (a.is(Kind::kObject)) return a.as_object()->less(*b.as_object());
    if (a.is_sequence()) {
      const auto [left, right] = std::ranges::mismatch(a.as_list(), b.as_list());
      return right != b.as_list().end() && (left == a.as_list().end() || less(*left, *right));
    }
  }
  unordered(a.type_name(), b.type_name());
}

bool Object::less(const Object& other) const { unordered(type_name(), other.type_name()); }

Value Object::dump() const {
  throw TypeError(fmt::format("a {} cannot be sent to another process", type_name()));
}

}  // namespace feedline
