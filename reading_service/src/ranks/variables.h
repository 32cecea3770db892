#pragma once

// Reads the environment variables that launchers set. An empty one counts as unset.

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace feedline::ranks {

inline std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

inline bool is_set(const char* name) { return !variable(name).empty(); }

/// Takes the digits at the front of `text`.
inline std::optional<int> take_number(std::string_view& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || number < 0) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number;
}

inline std::optional<int> number_in(const char* name) {
  std::string_view text = variable(name);
  const std::optional<int> number = take_number(text);
  return text.empty() ? number : std::nullopt;
}

}  // namespace feedline::ranks
