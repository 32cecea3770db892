#pragma once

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

bool is_utf8(std::string_view text);

/// Throws a DataError that shows the first bad byte and names the `encoding` option.
void expect_utf8(std::string_view text);

/// The start of `text` in backticks, for an error. It is not cut inside a character.
std::string excerpt(std::string_view text);

/// `text` without UTF-8's byte-order mark.
inline std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

/// Whether there is only white space, or the Ctrl-Z with which DOS tools end a file.
inline bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n\f\v\x1a") == std::string_view::npos;
}

}  // namespace feedline::io
