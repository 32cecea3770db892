#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "feedline/io/internal/formats.h"

// What the readers of JSON lines and of JSON arrays share.

namespace feedline::io {

RecordParser json_parser(const JsonLinesOptions& options);

/// Finds where one JSON value ends, in text that arrives in parts. It follows only strings and
/// brackets, and leaves the rest of the grammar to the parser.
class JsonScanner {
 public:
  /// Takes the next part, and returns how much of it belongs to the value. The first part starts
  /// with the value. A number or a word ends only where something else follows it.
  std::size_t feed(std::string_view text);

  bool done() const noexcept { return done_; }
  bool in_string() const noexcept { return in_string_; }

 private:
  std::size_t pass_string(std::string_view text, std::size_t at);

  std::uint64_t depth_ = 0;
  bool in_string_ = false;
  /// Whether the last part ended with a backslash that escapes the next byte.
  bool escaped_ = false;
  bool done_ = false;
};

/// The error for a file of one array that is read as JSON lines. It is not skippable.
DataError array_is_no_json_lines();

/// Throws a DataError that is not skippable if `text`, the start of a file, is that of a value
/// which is written over several lines. JSON lines whose first line is damaged pass.
void expect_no_json_document(std::string_view text);

}  // namespace feedline::io
