#pragma once

#include <optional>
#include <string>
#include <vector>

#include "feedline/io/internal/file.h"
#include "remote/http.h"

namespace feedline::io::remote {

/// A resource whose response is small enough to keep in memory.
struct NamedResource {
  Resource resource;
  /// For errors.
  std::string name;
};

struct Response {
  Reply reply;
  std::string body;
};

/// Returns any status that is not worth another try. Throws DataError when the tries run out.
Response fetch(const NamedResource& target);

/// Asks for the size and version of many files at once, and for as little of them as it can.
std::vector<Reply> probe(const std::vector<NamedResource>& targets);

/// What `probe` found at `path`, or nothing if the server has no such file. Throws DataError.
std::optional<FileInfo> file_in(const Reply& reply, const std::string& path);

}  // namespace feedline::io::remote
