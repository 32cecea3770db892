#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/core/value.h"

namespace feedline {

/// Makes an object again from what `Object::dump` returned.
using ObjectLoader = std::function<Value(const Value& dumped)>;

/// Sets the process's loader. Without one, a message that holds an object is an error.
void set_object_loader(ObjectLoader loader);

/// A way around the message for bulky bytes and tensor elements, such as shared memory.
class SideChannel {
 public:
  virtual ~SideChannel() = default;

  /// A token that stands for `bytes`, or nothing to have them written into the message.
  virtual std::optional<std::string> put(const Buffer& bytes) = 0;
  virtual Buffer get(std::string_view token) = 0;
};

/// Writes a binary message for another process of the same job. The format is not for storage.
class WireWriter {
 public:
  explicit WireWriter(SideChannel* side = nullptr) : side_(side) {}

  WireWriter& number(std::uint64_t number);
  WireWriter& text(std::string_view text);

  /// Tensors keep the order of their dimensions in memory. Throws TypeError for a value that cannot
  /// travel, as one that is too deeply nested.
  WireWriter& value(const Value& value) { return nested(value, 0); }

  std::string finish() && { return std::move(out_); }

 private:
  WireWriter& nested(const Value& value, std::size_t depth);
  void tensor(const Tensor& given);
  void bulk(const Buffer& bytes);

  SideChannel* side_;
  std::string out_;
};

/// Reads what a WireWriter wrote, in the same order. Throws Error if the message is damaged.
class WireReader {
 public:
  /// `message` must outlive the reader and what `text` returns. Values own their contents.
  explicit WireReader(std::string_view message, SideChannel* side = nullptr)
      : rest_(message), side_(side) {}

  std::uint64_t number();

  /// A number of items that follow, each of at least one byte.
  std::size_t count();
  std::string_view text();
  Value value() { return nested(0); }

  bool at_end() const noexcept { return rest_.empty(); }

 private:
  Value nested(std::size_t depth);
  Value tensor();
  Buffer bulk();

  std::string_view rest_;
  SideChannel* side_;
};

}  // namespace feedline
