#include "feedline/core/internal/surrogates.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace feedline {
namespace {

constexpr std::string_view kSurrogateStart = "\xf0\x8d";
constexpr std::size_t kSurrogateSize = 4;

bool starts_with_surrogate(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  return text.size() >= kSurrogateSize && text.starts_with(kSurrogateStart) &&
         (byte(2) & 0xe0U) == 0xa0 && (byte(3) & 0xc0U) == 0x80;
}

std::size_t find_surrogate(std::string_view text) {
  std::size_t at = text.find(kSurrogateStart);
  while (at != text.npos && !starts_with_surrogate(text.substr(at))) {
    at = text.find(kSurrogateStart, at + 1);
  }
  return at;
}

/// Removes the first code point of `text`, and returns it.
char32_t take_code_point(std::string_view& text, bool is_valid = false) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > text.size() ||
      !(is_valid || simdjson::validate_utf8(text.data(), size) || starts_with_surrogate(text))) {
    text.remove_prefix(1);
    return size == 0 ? lead : 0xdc00U + lead;
  }
  char32_t point = lead & (0x7fU >> size);
  for (const unsigned char byte : text.substr(1, size - 1)) point = point << 6U | (byte & 0x3fU);
  text.remove_prefix(size);
  return point;
}

}  // namespace

void append_code_point(char32_t point, std::string& text) {
  if (point < 0x80) return text.push_back(static_cast<char>(point));
  unsigned following = point < 0x800 ? 1 : point < 0x10000 && !is_surrogate(point) ? 2 : 3;
  text += static_cast<char>(0xff80U >> following | point >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80U | (point >> (6 * following) & 0x3fU));
}

std::u32string code_points(std::string_view text) {
  constexpr std::size_t kRun = 16;
  const bool is_valid = simdjson::validate_utf8(text);
  std::u32string points(text.size(), U'\0');
  auto out = points.begin();
  while (!text.empty()) {
    if (text.size() >= kRun && is_ascii(text.substr(0, kRun))) {
      out = std::copy_n(text.begin(), kRun, out);
      text.remove_prefix(kRun);
      continue;
    }
    for (std::size_t i = 0; i < kRun && !text.empty(); ++i) {
      *out++ = take_code_point(text, is_valid);
    }
  }
  points.erase(out, points.end());
  return points;
}

bool is_ascii(std::string_view text) {
  unsigned char bits = 0;
  for (const unsigned char byte : text) bits |= byte;
  return bits < 0x80;
}

bool has_surrogate(std::string_view text) { return find_surrogate(text) != text.npos; }

std::string escape_surrogates(std::string_view text) {
  std::string escaped;
  for (std::size_t at = 0; (at = find_surrogate(text)) != text.npos;) {
    escaped += text.substr(0, at);
    text.remove_prefix(at);
    escaped += fmt::format("\\u{:04x}", std::uint32_t{take_code_point(text)});
  }
  return escaped.append(text);
}

}  // namespace feedline
