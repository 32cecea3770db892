#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/io/internal/file.h"
#include "remote/http.h"

namespace feedline::io::remote {

/// A resource whose response is small enough to keep in memory.
struct NamedResource {
  ResourcePtr resource;
  /// For errors.
  std::string name;
};

struct Response {
  Reply reply;
  std::string body;
};

/// Returns any status that is not worth another try. Throws DataError when the tries run out.
Response fetch(NamedResource target);

/// Fetches many at once.
std::vector<Response> fetch_all(std::vector<NamedResource> targets);

/// Asks for the size and version of many files at once, and for as little of them as it can.
std::vector<Response> probe(std::vector<NamedResource> targets);

/// Shows a body of JSON to `read`. If it is none, or `read` finds it wanting, this throws a
/// DataError that blames `setting`, the variable that names the server.
void read_json(const Response& response, const std::string& name, std::string_view setting,
               const std::function<void(const Value&)>& read);

/// The size and version that `probe` found at `path`, or nothing if the server has no such file.
/// Throws DataError.
std::optional<FileInfo> file_in(const Reply& reply, const std::string& path);

}  // namespace feedline::io::remote
