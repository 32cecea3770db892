#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::io {

/// A struct in Thrift's compact protocol, the language of Parquet's footers. The fields stay
/// encoded, so those that are not looked at need no schema. Methods throw DataError.
class ThriftStruct {
 public:
  using Id = std::int32_t;

  /// The struct at the start of `bytes`.
  explicit ThriftStruct(std::string_view bytes);

  bool has(Id id) const { return fields_.contains(id); }

  /// A 64-bit integer that is not negative.
  std::uint64_t count(Id id) const;
  ThriftStruct inner(Id id) const;
  /// The items of a list of structs or of strings. They last until the field changes.
  std::vector<std::string_view> items(Id id) const;

  void set_count(Id id, std::uint64_t count);
  void set_inner(Id id, const ThriftStruct& inner);
  void set_structs(Id id, const std::vector<std::string>& encoded);
  /// Removes the fields from `first` to `last`, where they are present.
  void erase(Id first, Id last);

  std::string encode() const;

 private:
  struct Field {
    std::uint8_t type = 0;
    std::string bytes;
  };

  std::string_view bytes_of(Id id, std::uint8_t type) const;

  std::map<Id, Field> fields_;
};

}  // namespace feedline::io
