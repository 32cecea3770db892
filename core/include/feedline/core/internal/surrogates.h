#pragma once

#include <string>
#include <string_view>

// A str in Python or JSON may hold half a surrogate pair, for which UTF-8 has no form. A Value
// keeps it in four bytes, as the overlong UTF-8 of its number. The usual three would not do: they
// occur in file names from Windows and Java, whose bytes must come back as they are.

namespace feedline {

/// Appends a character, or half a surrogate pair.
void append_code_point(char32_t point, std::string& text);

/// The code points of a str. A byte that is part of none gives U+DC00 plus its value, as it does in
/// Python's `os.fsdecode`.
std::u32string code_points(std::string_view text);

bool is_ascii(std::string_view text);
bool has_surrogate(std::string_view text);

/// `text` with each half of a pair written as in `\ud83d`.
std::string escape_surrogates(std::string_view text);

constexpr bool is_surrogate(char32_t point) { return point >= 0xd800 && point <= 0xdfff; }

}  // namespace feedline
