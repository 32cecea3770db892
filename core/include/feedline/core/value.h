#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "feedline/core/block_cache.h"
#include "feedline/core/buffer.h"
#include "feedline/core/tensor.h"

namespace feedline {

class Dict;
class Object;
class Value;

using List = std::vector<Value>;
using ObjectPtr = std::shared_ptr<const Object>;

/// What flows through a pipe. Immutable, cheap to copy, and safe to share between threads.
/// Each `as_` and `take_` method throws TypeError for another kind.
class Value {
 public:
  enum class Kind : std::uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kStr,
    kBytes,
    kTensor,
    kList,
    kTuple,
    kDict,
    kObject,
  };

  Value() noexcept = default;
  Value(std::nullptr_t) noexcept {}
  template <std::integral T>
  Value(T number) noexcept : kind_(std::same_as<T, bool> ? Kind::kBool : Kind::kInt) {
    slot_.integer = static_cast<std::int64_t>(number);
  }
  Value(double number) noexcept : kind_(Kind::kFloat) { slot_.real = number; }
  Value(std::string_view text);
  Value(const std::string& text) : Value(std::string_view(text)) {}
  Value(const char* text) : Value(std::string_view(text)) {}
  Value(Buffer bytes);
  Value(Tensor tensor);
  Value(List items);
  Value(Dict fields);
  Value(ObjectPtr object);
  static Value tuple(List items);

  /// A str for a name that every sample repeats. The first few thousand short ones are kept for
  /// good, so that threads can copy them without writing to a shared count.
  static Value interned(std::string_view text);

  Value(const Value& other) noexcept : kind_(other.kind_), slot_(other.slot_) {
    if (boxed() && slot_.box->references.load(std::memory_order_relaxed) != 0) {
      slot_.box->references.fetch_add(1, std::memory_order_relaxed);
    }
  }
  Value(Value&& other) noexcept
      : kind_(std::exchange(other.kind_, Kind::kNone)), slot_(other.slot_) {}
  Value& operator=(Value other) noexcept {
    std::swap(kind_, other.kind_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~Value() {
    if (boxed()) release();
  }

  Kind kind() const noexcept { return kind_; }
  bool is(Kind kind) const noexcept { return kind_ == kind; }
  bool is_none() const noexcept { return kind_ == Kind::kNone; }
  bool is_sequence() const noexcept { return kind_ == Kind::kList || kind_ == Kind::kTuple; }

  bool as_bool() const;
  std::int64_t as_int() const {
    if (kind_ != Kind::kInt) mismatch("int");
    return slot_.integer;
  }
  /// Also converts an int.
  double as_float() const;
  /// UTF-8, but for file names, which keep whatever bytes they have, and for halves of
  /// surrogate pairs.
  std::string_view as_str() const&;
  const Buffer& as_bytes() const&;
  const Tensor& as_tensor() const&;
  /// The items of a list or a tuple.
  const List& as_list() const&;
  const Dict& as_dict() const&;
  const ObjectPtr& as_object() const&;

  // A temporary gives copies, so that `for (const Value& x : pipe[0].as_list())` is safe.
  std::string as_str() && { return std::string(as_str()); }
  Buffer as_bytes() && { return as_bytes(); }
  Tensor as_tensor() && { return as_tensor(); }
  List as_list() && { return as_list(); }
  Dict as_dict() &&;
  ObjectPtr as_object() && { return as_object(); }

  /// The contents to change and wrap again. They are moved out if nothing else refers to them.
  List take_list() &&;
  Dict take_dict() &&;

  /// A dict's field, or a list's or tuple's item. Throws `std::out_of_range` if there is none.
  const Value& operator[](const Value& key) const&;
  Value operator[](const Value& key) && { return (*this)[key]; }

  /// "int", "dict", or an object's own type name.
  std::string type_name() const;

  /// Equal in kind and contents. Dicts compare in any order.
  friend bool operator==(const Value& a, const Value& b);

 private:
  friend class LazyRow;

  struct Box {
    std::atomic<std::size_t> references{1};  // 0 if it is kept for good
  };
  template <class T>
  struct Boxed;
  struct Text;
  struct Fields;

  bool boxed() const noexcept { return kind_ >= Kind::kStr; }
  bool unique() const noexcept;
  template <class T>
  T& unbox(bool matches, const char* expected) const;
  void release() noexcept;
  [[noreturn]] void mismatch(const char* expected) const;

  Kind kind_ = Kind::kNone;
  union Slot {
    std::int64_t integer = 0;
    double real;
    Box* box;
  } slot_;
};

/// Fields in insertion order. Look-up is linear, which beats hashing at the size of a sample.
class Dict {
 public:
  using Field = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<Field> fields) : fields_(fields) {}

  /// The field's value, or null.
  const Value* find(const Value& key) const;
  Value* find(const Value& key);

  /// Throws `std::out_of_range`, listing the keys.
  const Value& at(const Value& key) const;

  /// Replaces the field's value, or adds the field.
  void set(Value key, Value value);

  /// Adds a field whose key is known to be new.
  void append(Value key, Value value) { fields_.emplace_back(std::move(key), std::move(value)); }
  void erase(const Value& key);
  void reserve(std::size_t count) { fields_.reserve(count); }

  std::size_t size() const noexcept { return fields_.size(); }
  bool empty() const noexcept { return fields_.empty(); }
  auto begin() const noexcept { return fields_.begin(); }
  auto end() const noexcept { return fields_.end(); }
  auto begin() noexcept { return fields_.begin(); }
  auto end() noexcept { return fields_.end(); }

 private:
  std::vector<Field, block_cache::Allocator<Field>> fields_;
};

/// A Python-like rendering for messages. Tensors and bytes show their size, not their contents.
std::string to_string(const Value& value);
std::ostream& operator<<(std::ostream& out, const Value& value);

/// Roughly the memory that `value` keeps alive.
std::size_t footprint(const Value& value);

/// `value` with its own copy of every tensor, so that changing one in place leaves the other alone.
Value deep_copy(const Value& value);

}  // namespace feedline
