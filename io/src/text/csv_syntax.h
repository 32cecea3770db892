#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::io {

/// RFC 4180, with any delimiter and any of the three line endings. As in spreadsheets, a quotation
/// mark is special only at the start of a field.
struct CsvSyntax {
  struct Row {
    std::size_t size = 0;     ///< without its line ending
    std::size_t extent = 0;   ///< with it
    std::uint64_t lines = 1;  ///< more if quoted fields have line breaks
    bool open_quote = false;  ///< whether the text ends inside a quoted field
  };

  /// The row that `text` starts with. If it reaches the end of `text`, more text could change it.
  Row measure(std::string_view text) const;

  /// Replaces `fields` by those of `row`, which point into it or into `scratch`. Returns false if a
  /// quoted field is not closed just before a delimiter or the end. More than `most_fields` are a
  /// DataError.
  bool split(std::string_view row, std::vector<std::string_view>& fields,
             std::string& scratch) const;

  char delimiter = ',';
  bool quoting = true;
  /// Whether a space after a delimiter belongs to it, as in a table that was typed by hand.
  bool spaced = false;
  std::uint64_t most_fields = UINT64_MAX;

 private:
  bool starts_field(std::string_view text, std::size_t at) const;
};

}  // namespace feedline::io
