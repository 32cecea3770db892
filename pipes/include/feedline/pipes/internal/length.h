#pragma once

#include <cstdint>

namespace feedline::engine {

/// How long a pipe is with one rank.
struct Length {
  enum class Kind : std::uint8_t { kUnknown, kKnown, kEndless };

  /// Counts stay within what Python's `len` and a JSON integer can hold.
  static constexpr std::uint64_t kMax = ~std::uint64_t{0} >> 1U;

  static Length of(std::uint64_t count);
  static Length forever() { return {Kind::kEndless, kMax}; }

  bool known() const noexcept { return kind == Kind::kKnown; }
  bool endless() const noexcept { return kind == Kind::kEndless; }

  /// The length after a stage that may add or remove samples.
  Length blurred() const { return endless() ? *this : Length{}; }
  Length times(std::uint64_t factor) const;
  friend bool operator==(Length a, Length b) = default;
  friend Length operator+(Length a, Length b);
  friend Length shorter(Length a, Length b);

  Kind kind = Kind::kUnknown;
  std::uint64_t count = 0;
};

}  // namespace feedline::engine
