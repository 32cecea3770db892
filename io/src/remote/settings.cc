#include "remote/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "feedline/io/internal/file.h"
#include "remote/http.h"

namespace feedline::io::remote {
namespace {

/// The bytes in one "", "b", "k", "mb" or "gib".
std::optional<double> size_unit(std::string unit) {
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return 1;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos || (unit.size() > 1 && unit.substr(1) != "i")) return {};
  return std::pow(unit.size() > 1 ? 1024 : 1000, power + 1);
}

struct Range {
  double least;
  double most;
  const char* in_words;
  bool is_size = false;
};

std::optional<double> number_in(const char* name, const Range& range) {
  const std::string text = first_variable({name});
  if (text.empty()) return std::nullopt;
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::optional<double> unit =
      range.is_size || *rest == '\0' ? size_unit(lower_case(rest)) : std::nullopt;
  if (error != std::errc() || !unit || !(number >= range.least)) {
    throw std::invalid_argument(fmt::format("{}={} is not {}", name, text, range.in_words));
  }
  return std::min(number * *unit, range.most);
}

/// Finds the trusted certificates. A bundled libcurl knows only its own distribution's path.
std::string system_certificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code error; std::filesystem::exists(path, error)) return path;
  }
  return {};
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value && *value) return value;
  }
  return {};
}

std::string variable_or(const char* name, const std::string& usual) {
  const std::string value = first_variable({name});
  return value.empty() ? usual : value;
}

std::string with_home(const std::string& path) {
  return path.starts_with("~/") ? first_variable({"HOME"}) + path.substr(1) : path;
}

std::string as_endpoint(std::string_view setting, std::string_view scheme) {
  std::string url(trim(setting, " \t\r\n/"));
  if (!url.empty() && !is_url(url)) url.insert(0, scheme);
  return url;
}

Settings Settings::from_environment() {
  Settings settings;
  if (const auto count = number_in("FEEDLINE_DOWNLOAD_RETRIES", {0, 1e9, "a count"})) {
    settings.retries = static_cast<int>(*count);
  }
  if (const auto seconds =
          number_in("FEEDLINE_DOWNLOAD_TIMEOUT", {1e-3, 1e6, "a positive number of seconds"})) {
    settings.stall_seconds = *seconds;
  }
  if (const auto bytes =
          number_in("FEEDLINE_DOWNLOAD_CACHE_SIZE", {0, 1e18, "a size such as 200GB", true})) {
    settings.cache_bytes = static_cast<std::uint64_t>(*bytes);
  }
  settings.cache_folder = first_variable({"FEEDLINE_DOWNLOAD_CACHE"});
  settings.certificates = first_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (settings.certificates.empty()) settings.certificates = system_certificates();
  return settings;
}

}  // namespace feedline::io::remote
