#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::io::remote {

/// How libcurl signs a request to S3.
struct Signature {
  std::string region;
  std::string key_id;
  std::string secret;
  /// Whether the credentials come from a file, which may be renewed at any moment.
  bool renewable = false;
};

/// One HTTP request. Any part of it may be secret, so none is shown in errors.
struct Request {
  std::string url;
  std::vector<std::string> headers{};
  bool head_only = false;
  /// "first-last" or "first-". Empty asks for everything.
  std::string range{};
  bool follow_redirects = true;
  /// Whether "." and ".." in the path are names like any other, as they are in a key.
  bool literal_path = false;
  std::optional<Signature> signature{};
  /// In place of `Settings::certificates`.
  std::string certificates{};
  /// For all of a host's addresses together.
  double connect_seconds = 0;
};

/// What a response says, apart from the body. No part of it is secret.
struct Reply {
  int status = 0;
  /// Where the body starts within the whole file, and that file's size.
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> file_size{};
  /// Whether a stated length or chunks mark the body's end. If not, only the hang-up does.
  bool delimited = false;
  std::string etag{};
  std::string modified{};
  /// S3's word for a failure, such as "NoSuchKey", and the region in which it has the bucket.
  std::string error_code{};
  std::string region{};

  bool ok() const { return status / 100 == 2; }

  /// Takes in one line of the response's head.
  void add_header(std::string_view line);

  /// Finds `error_code` in the start of a failure's body.
  void add_error_body(std::string_view body);

  /// For a status that is not `ok`: what it means and, where that is known, the remedy.
  std::string complaint() const;
};

/// Something to ask a server for.
struct Resource {
  /// Called for each attempt, so that renewed credentials are picked up.
  std::function<Request()> request;
  /// Sees replies until it returns true, meaning that `request` has learnt from one and is worth
  /// another try.
  std::function<bool(const Reply&)> learn{};
};

/// Percent-encodes all bytes but letters, digits, "-._~" and those in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});

/// Undoes percent-encoding in which a plus sign stands for a space.
std::string form_decode(std::string text);

std::string_view trim(std::string_view text, std::string_view blanks = " \t\r\n");
std::string lower_case(std::string_view text);

/// The number that is all of `text`.
std::optional<std::uint64_t> whole_number(std::string_view text);

}  // namespace feedline::io::remote
