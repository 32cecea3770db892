#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// The encoding of text that starts with `head`, or nothing for UTF-8.
/// A byte-order mark outranks `declared`, which may be empty.
std::optional<std::string> foreign_encoding(std::string_view head, const std::string& declared);

/// `input` as UTF-8. Bytes that are not valid in `encoding` are a DataError.
StreamPtr transcode(StreamPtr input, const std::string& encoding);

/// Throws a DataError if `text`, the start of a file that is taken for UTF-8, has NUL bytes where
/// UTF-16 or UTF-32 would have them.
void expect_no_wide_text(std::string_view text);

/// `bytes` as UTF-8. They must be whole characters of `encoding`, or it throws DataError.
std::string to_utf8(std::string_view bytes, const std::string& encoding);

/// Converts text to UTF-8, part by part.
class Converter {
 public:
  /// Throws `std::invalid_argument` for an unknown encoding.
  explicit Converter(const std::string& encoding);

  /// Replaces `out` by at most `room` bytes, converted from the front of `in`, and erases that
  /// part. An empty `in` ends the text. Returns false at an invalid sequence.
  bool convert(std::string& in, std::string& out, std::size_t room = SIZE_MAX);

  /// Forgets the text so far.
  void reset();

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
};

bool is_utf8(std::string_view text);

/// Throws a DataError that shows the first bad byte and names the `encoding` option.
void expect_utf8(std::string_view text);

/// The start of `text` in backticks, for an error. It is not cut inside a character.
std::string excerpt(std::string_view text);

/// `text` without UTF-8's byte-order mark.
inline std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace feedline::io
