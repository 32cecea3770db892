#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "feedline/core/value.h"

namespace feedline {

/// Yields values until it returns nothing. One caller at a time.
class Generator {
 public:
  virtual ~Generator() = default;
  virtual std::optional<Value> next() = 0;
};

/// Anything that is none of Value's own kinds, such as a Python instance. It passes through a pipe
/// untouched. Every method, and the destructor, may run on any thread.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string type_name() const = 0;

  /// Its contents as one of Value's own kinds, if it has such a form: a named tuple as a tuple.
  virtual std::optional<Value> unpack() const { return std::nullopt; }

  /// Whether `unpack` has work to do, such as reading files or taking an interpreter's lock.
  virtual bool unpacks_slowly() const { return false; }

  /// An object of this type that holds `contents`: the reverse of `unpack`.
  virtual Value repack(Value contents) const { return contents; }

  /// Its items, or null if it cannot be iterated.
  virtual std::unique_ptr<Generator> iterate() const { return nullptr; }

  virtual bool equals(const Object& other) const { return this == &other; }
  virtual bool less(const Object& other) const;

  /// Tells it from others of its type, in the same words in every process and run. Ranks and saved
  /// states compare lists by it. Empty if there are no such words.
  virtual std::string identity() const { return {}; }

  /// Plain values that tell it from others of its type, for an object without quick contents. Ranks
  /// and resumes compare the items of iterables by them.
  virtual Value likeness() const { return identity(); }

  /// A copy that shares nothing mutable, or null if sharing this one is safe.
  virtual ObjectPtr clone() const { return nullptr; }

  /// Roughly the memory that it keeps alive.
  virtual std::size_t footprint() const { return 1024; }

  /// What another process needs to make an equal object: a value with no object in it, which the
  /// `ObjectLoader` there receives. Throws TypeError if it cannot travel.
  virtual Value dump() const;
};

/// `value`, or its contents if it is an object that has some.
Value unpacked(Value value);

/// Python's ordering of numbers, strings, bytes and sequences. Throws TypeError for other pairs.
bool less(const Value& a, const Value& b);

}  // namespace feedline
