#include "parquet/thrift.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include <cstddef>

#include "feedline/core/errors.h"
#include "index/varint.h"

namespace feedline::io {
namespace {

enum ThriftType : std::uint8_t {
  kStop,
  kTrue,
  kFalse,
  kByte,
  kI16,
  kI32,
  kI64,
  kDouble,
  kBinary,
  kList,
  kSet,
  kMap,
  kStruct,
  kUuid,
};

/// A header byte holds a type, and above it a step or a size of up to this.
constexpr unsigned kNibble = 15;
constexpr int kDeepest = 32;

[[noreturn]] void malformed() { throw DataError("the Parquet footer is damaged"); }

class ThriftInput {
 public:
  explicit ThriftInput(std::string_view bytes) : rest_(bytes) {}

  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1)[0]); }
  std::string_view binary() { return take(varint()); }

  std::uint64_t varint() {
    if (const auto number = take_varint(rest_)) return *number;
    malformed();
  }

  /// Calls `visit(id, type, bytes)` for each field of a struct.
  template <class Visit>
  void each_field(int depth, const Visit& visit) {
    std::int16_t id = 0;
    for (std::uint8_t header = byte(); header != kStop; header = byte()) {
      const auto type = static_cast<std::uint8_t>(header & kNibble);
      id = static_cast<std::int16_t>(header > kNibble ? id + (header >> 4U)
                                                      : protozero::decode_zigzag64(varint()));
      // A field's header holds the whole of a bool.
      visit(id, type, type == kTrue || type == kFalse ? std::string_view() : value(type, depth));
    }
  }

  /// Calls `visit(type)` for each item of a list, which must read it.
  template <class Visit>
  void each_item(const Visit& visit) {
    const std::uint8_t header = byte();
    std::uint64_t size = header >> 4U;
    if (size == kNibble) size = varint();
    for (; size > 0; --size) visit(header & kNibble);
  }

  /// Passes over one value, which has at least one byte.
  std::string_view value(unsigned type, int depth) {
    if (++depth > kDeepest) malformed();
    const std::string_view from = rest_;
    if (type == kTrue || type == kFalse || type == kByte) {
      take(1);
    } else if (type == kI16 || type == kI32 || type == kI64) {
      varint();
    } else if (type == kDouble || type == kUuid) {
      take(type == kDouble ? 8 : 16);
    } else if (type == kBinary) {
      binary();
    } else if (type == kList || type == kSet) {
      each_item([&](unsigned item) { value(item, depth); });
    } else if (type == kMap) {
      pass_map(depth);
    } else if (type == kStruct) {
      each_field(depth, [](auto&&... /*field*/) {});
    } else {
      malformed();
    }
    return from.substr(0, from.size() - rest_.size());
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) malformed();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  void pass_map(int depth) {
    std::uint64_t size = varint();
    const unsigned types = size > 0 ? byte() : 0;
    for (; size > 0; --size) {
      value(types >> 4U, depth);
      value(types & kNibble, depth);
    }
  }

  std::string_view rest_;
};

}  // namespace

ThriftStruct::ThriftStruct(std::string_view bytes) {
  ThriftInput(bytes).each_field(0, [this](Id id, std::uint8_t type, std::string_view value) {
    fields_[id] = {type, std::string(value)};
  });
}

std::string_view ThriftStruct::bytes_of(Id id, std::uint8_t type) const {
  const auto field = fields_.find(id);
  if (field == fields_.end() || field->second.type != type) malformed();
  return field->second.bytes;
}

std::uint64_t ThriftStruct::count(Id id) const {
  const std::int64_t number = protozero::decode_zigzag64(ThriftInput(bytes_of(id, kI64)).varint());
  if (number < 0) malformed();
  return static_cast<std::uint64_t>(number);
}

ThriftStruct ThriftStruct::inner(Id id) const { return ThriftStruct(bytes_of(id, kStruct)); }

std::vector<std::string_view> ThriftStruct::items(Id id) const {
  std::vector<std::string_view> found;
  ThriftInput input(bytes_of(id, kList));
  input.each_item([&](unsigned type) {
    found.push_back(type == kBinary ? input.binary() : input.value(type, 0));
  });
  return found;
}

void ThriftStruct::set_count(Id id, std::uint64_t count) {
  Field& field = fields_[id] = {kI64, {}};
  protozero::add_varint_to_buffer(&field.bytes, 2 * count);
}

void ThriftStruct::set_inner(Id id, const ThriftStruct& inner) {
  fields_[id] = {kStruct, inner.encode()};
}

void ThriftStruct::set_structs(Id id, const std::vector<std::string>& encoded) {
  Field& field = fields_[id] = {kList, std::string(1, static_cast<char>(kNibble << 4U | kStruct))};
  protozero::add_varint_to_buffer(&field.bytes, encoded.size());
  for (const std::string& item : encoded) field.bytes += item;
}

void ThriftStruct::erase(Id first, Id last) {
  fields_.erase(fields_.lower_bound(first), fields_.upper_bound(last));
}

std::string ThriftStruct::encode() const {
  std::string bytes;
  Id last = 0;
  for (const auto& [id, field] : fields_) {
    const auto step = static_cast<unsigned>(id - last);
    const bool is_short = step > 0 && step <= kNibble;
    bytes += static_cast<char>((is_short ? step << 4U : 0U) | field.type);
    if (!is_short) protozero::add_varint_to_buffer(&bytes, protozero::encode_zigzag64(id));
    bytes += field.bytes;
    last = id;
  }
  return bytes += static_cast<char>(kStop);
}

}  // namespace feedline::io
