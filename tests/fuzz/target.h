#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::fuzz {

using Seeds = std::vector<std::string>;

/// One parser under test. Defining a Target at namespace scope adds it to `targets()`.
struct Target {
  /// `run` returns whether the parser took the input, as it must take every seed. It throws only
  /// for a fault of the parser, such as an error of a type that the parser does not promise.
  Target(const char* name, bool (*run)(std::string_view input), Seeds (*seeds)()) noexcept;

  std::string_view name;
  bool (*run)(std::string_view input);
  Seeds (*seeds)();
};

const std::vector<const Target*>& targets();

/// A promise of the parser does not hold. No parser catches this type.
struct Finding : std::exception {
  explicit Finding(const char* promise) : promise(promise) {}
  const char* what() const noexcept override { return promise; }
  const char* promise;
};

inline void require(bool holds, const char* promise) {
  if (!holds) throw Finding(promise);
}

/// The files in a folder of tests/fixtures/data whose names start with `prefix`, in order.
Seeds fixtures_in(std::string_view folder, std::string_view prefix = "");

/// Removes the first byte, which chooses the parser's options.
std::uint8_t take_byte(std::string_view& input);

/// Cuts an input into pieces at a separator, which survives mutation better than lengths do.
std::vector<std::string_view> split(std::string_view input);
std::string join(const std::vector<std::string>& pieces);

}  // namespace feedline::fuzz
