#pragma once

#include <map>
#include <string>
#include <string_view>

#include "remote/http.h"

namespace feedline::io::remote {

/// The parts of "s3://bucket/key".
struct S3Path {
  std::string bucket;
  std::string key;

  /// Throws `std::invalid_argument`.
  static S3Path parse(std::string_view path);
};

/// Requests for an object, or with an empty key for its bucket, signed if there are credentials.
/// If the server names another region for the bucket, the next attempt goes there.
Resource s3_resource(S3Path path, const std::map<std::string, std::string>& query = {});

}  // namespace feedline::io::remote
