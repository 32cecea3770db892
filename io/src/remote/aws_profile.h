#pragma once

#include <string>

#include "feedline/io/internal/foreign_storage.h"

namespace feedline::io::remote {

/// Who asks S3, and where, as far as the `AWS_*` variables and then the credentials and config
/// files say it outright. Roles, programs and metadata services are left to a Login.
struct AwsProfile {
  /// Empty if none are written down.
  Credentials keys;
  std::string region;
  /// With a scheme and no final slash. Empty for Amazon's own.
  std::string endpoint;
  std::string certificates;
  /// "auto", "path" or "virtual".
  std::string addressing_style;
  bool from_file = false;
  /// The profile's entries that name other sources of credentials.
  std::string providers{};
  /// Whether the standard chain might give other credentials than `keys`.
  bool needs_library = false;

  /// Throws `std::invalid_argument`.
  static AwsProfile load();
};

}  // namespace feedline::io::remote
