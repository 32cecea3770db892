#include "feedline/core/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <new>

#include "boxes.h"
#include "feedline/core/block_cache.h"
#include "feedline/core/errors.h"
#include "feedline/core/object.h"

namespace feedline {

/// The characters follow in the same allocation.
struct Value::Text : Box {
  char* characters() { return reinterpret_cast<char*>(this + 1); }
  std::size_t size = 0;
};

Value::Value(std::string_view text) : kind_(Kind::kStr) {
  auto* box = new (block_cache::allocate(sizeof(Text) + text.size())) Text;
  box->size = text.copy(box->characters(), text.size());
  slot_.box = box;
}

Value::Value(Buffer bytes) : kind_(Kind::kBytes) { slot_.box = new Boxed(std::move(bytes)); }
Value::Value(Tensor tensor) : kind_(Kind::kTensor) { slot_.box = new Boxed(std::move(tensor)); }
Value::Value(List items) : kind_(Kind::kList) { slot_.box = new Boxed(std::move(items)); }
Value::Value(Dict fields) : kind_(Kind::kDict) { slot_.box = new Fields(std::move(fields)); }

Value::Value(ObjectPtr object) {
  if (!object) return;
  slot_.box = new Boxed(std::move(object));
  kind_ = Kind::kObject;
}

Value Value::tuple(List items) {
  Value result(std::move(items));
  result.kind_ = Kind::kTuple;
  return result;
}

Value Value::interned(std::string_view text) {
  constexpr std::size_t kLongest = 64;
  constexpr std::size_t kMostProbes = 8;
  static constinit std::array<std::atomic<Box*>, 4096> table{};
  if (text.size() > kLongest) return text;
  Value result(text);
  const std::size_t hash = std::hash<std::string_view>{}(text);
  for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
    std::atomic<Box*>& entry = table[(hash + probe) % table.size()];
    Box* known = entry.load(std::memory_order_acquire);
    if (known == nullptr) {
      result.slot_.box->references = 0;
      if (entry.compare_exchange_strong(known, result.slot_.box)) break;
      result.slot_.box->references = 1;
    }
    Value kept;
    kept.kind_ = Kind::kStr;
    kept.slot_.box = known;
    if (kept == result) return kept;
  }
  return result;
}

bool Value::unique() const noexcept {
  return slot_.box->references.load(std::memory_order_acquire) == 1;
}

void Value::release() noexcept {
  Box* box = slot_.box;
  const std::size_t references = box->references.load(std::memory_order_acquire);
  if (references == 0) return;
  if (references > 1 && box->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  switch (kind_) {
    case Kind::kStr:
      return block_cache::release(box, sizeof(Text) + static_cast<Text*>(box)->size);
    case Kind::kBytes:
      return delete static_cast<Boxed<Buffer>*>(box);
    case Kind::kTensor:
      return delete static_cast<Boxed<Tensor>*>(box);
    case Kind::kDict:
      if (static_cast<Fields*>(box)->is_row) return delete static_cast<LazyRow*>(box);
      return delete static_cast<Fields*>(box);
    case Kind::kObject:
      return delete static_cast<Boxed<ObjectPtr>*>(box);
    default:
      return delete static_cast<Boxed<List>*>(box);
  }
}

void Value::mismatch(const char* expected) const {
  throw TypeError(fmt::format("expected {}, got {}", expected, type_name()));
}

template <class T>
T& Value::unbox(bool matches, const char* expected) const {
  if (!matches) mismatch(expected);
  return static_cast<Boxed<T>*>(slot_.box)->contents;
}

bool Value::as_bool() const {
  if (!is(Kind::kBool)) mismatch("bool");
  return slot_.integer != 0;
}

double Value::as_float() const {
  if (is(Kind::kInt)) return static_cast<double>(slot_.integer);
  if (!is(Kind::kFloat)) mismatch("float");
  return slot_.real;
}

std::string_view Value::as_str() const& {
  if (!is(Kind::kStr)) mismatch("str");
  auto* text = static_cast<Text*>(slot_.box);
  return {text->characters(), text->size};
}

const Buffer& Value::as_bytes() const& { return unbox<Buffer>(is(Kind::kBytes), "bytes"); }
const Tensor& Value::as_tensor() const& { return unbox<Tensor>(is(Kind::kTensor), "a tensor"); }
const List& Value::as_list() const& { return unbox<List>(is_sequence(), "a list or tuple"); }

const Dict& Value::as_dict() const& {
  if (LazyRow* row = LazyRow::in(*this)) row->make_fields();
  return unbox<Dict>(is(Kind::kDict), "a dict");
}

Dict Value::as_dict() && { return as_dict(); }

const ObjectPtr& Value::as_object() const& {
  return unbox<ObjectPtr>(is(Kind::kObject), "an object");
}

List Value::take_list() && {
  List& items = unbox<List>(is_sequence(), "a list or tuple");
  const Value self = std::move(*this);
  if (self.unique()) return std::move(items);
  return items;
}

Dict Value::take_dict() && {
  if (LazyRow* row = LazyRow::in(*this)) row->make_fields();
  Dict& fields = unbox<Dict>(is(Kind::kDict), "a dict");
  const Value self = std::move(*this);
  if (self.unique()) return std::move(fields);
  return fields;
}

const Value& Value::operator[](const Value& key) const& {
  if (!is_sequence()) return as_dict().at(key);
  const auto size = static_cast<std::int64_t>(as_list().size());
  const std::int64_t index = key.as_int();
  if (index < -size || index >= size) {
    throw std::out_of_range(fmt::format("no item {} in a {} of {}", index, type_name(), size));
  }
  return as_list()[static_cast<std::size_t>(index < 0 ? index + size : index)];
}

std::string Value::type_name() const {
  static constexpr std::array kNames{"None",  "bool",   "int",  "float", "str",
                                     "bytes", "tensor", "list", "tuple", "dict"};
  return is(Kind::kObject) ? as_object()->type_name() : kNames[static_cast<std::size_t>(kind_)];
}

bool operator==(const Value& a, const Value& b) {
  using Kind = Value::Kind;
  if (a.kind_ != b.kind_) return false;
  if (a.boxed() && a.slot_.box == b.slot_.box) return true;
  switch (a.kind_) {
    case Kind::kNone:
      return true;
    case Kind::kBool:
    case Kind::kInt:
      return a.slot_.integer == b.slot_.integer;
    case Kind::kFloat:
      return a.slot_.real == b.slot_.real;
    case Kind::kStr:
      return a.as_str() == b.as_str();
    case Kind::kBytes:
      return a.as_bytes().view() == b.as_bytes().view();
    case Kind::kTensor:
      return a.as_tensor() == b.as_tensor();
    case Kind::kObject:
      return a.as_object()->equals(*b.as_object());
    case Kind::kDict:
      return a.as_dict().size() == b.as_dict().size() &&
             std::ranges::all_of(a.as_dict(), [&](const Dict::Field& field) {
               const Value* other = b.as_dict().find(field.first);
               return other != nullptr && *other == field.second;
             });
    default:
      return a.as_list() == b.as_list();
  }
}

}  // namespace feedline
