#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace feedline::io::remote {

/// The value of the first of these environment variables that is not empty, or else nothing.
std::string first_variable(std::initializer_list<const char*> names);

/// The value of the variable `name`, or `usual` if it is empty.
std::string variable_or(const char* name, const std::string& usual);

/// `path` with the user's folder in place of a leading "~".
std::string with_home(const std::string& path);

/// A server's URL without a final slash, and with `scheme` unless it has one or is empty.
std::string as_endpoint(std::string_view setting, std::string_view scheme);

/// What the environment says about downloads. Worker processes inherit it, and so agree.
struct Settings {
  /// How often in a row a request is tried again without any progress.
  int retries = 8;
  /// How many seconds of silence count as a stall.
  double stall_seconds = 10;
  /// A file of trusted certificates, if not the system's.
  std::string certificates{};
  /// Where downloads are kept. Empty means nowhere.
  std::string cache_folder{};
  std::uint64_t cache_bytes = 50'000'000'000;

  /// How long a call of another language's library may take. Its progress cannot be seen.
  double library_seconds() const { return 6 * stall_seconds; }

  /// Throws `std::invalid_argument`, naming the variable.
  static Settings from_environment();
};

}  // namespace feedline::io::remote
