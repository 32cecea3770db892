#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "remote/fetch.h"
#include "remote/remote.h"

namespace feedline::io::remote {

/// The parts of "s3://bucket/key" or "gs://bucket/key".
struct ObjectPath {
  std::string bucket;
  std::string key;

  /// Throws `std::invalid_argument`.
  static ObjectPath parse(std::string_view path);
};

/// Buckets of objects, in which a folder is only a prefix that some key has.
class ObjectStore : public RemoteFileSystem {
 protected:
  struct PageRequest {
    std::string bucket;
    std::string prefix;
    /// Whether keys with a further slash are listed, or only their folders.
    bool recursive = true;
    /// Whether one entry is enough.
    bool brief = false;
    std::string token{};
  };

  /// One page of a listing. Paths are keys, and a folder's ends in a slash.
  struct Page {
    std::vector<FileInfo> entries;
    /// How to ask for the next page. Empty after the last.
    std::string token;
  };

  /// Asks for these objects' sizes and versions, which `object_in` then reads.
  virtual std::vector<Response> ask_about(std::span<const std::string> paths) const = 0;
  virtual std::optional<FileInfo> object_in(const Response& response,
                                            const std::string& path) const = 0;

  virtual ResourcePtr locate_page(const PageRequest& request) const = 0;

  /// `response` is `ok`. Throws a DataError that names `folder`.
  virtual Page page_in(const Response& response, const std::string& folder) const = 0;

 private:
  std::vector<std::optional<FileInfo>> look_up(std::span<const std::string> paths) const final;
  std::vector<FileInfo> entries_of(const FileInfo& folder, bool recursive) const final;

  /// `as_object` is what the server said about an object with the same path.
  std::optional<FileInfo> find_folder(const std::string& path, const Reply& as_object) const;
};

}  // namespace feedline::io::remote
