#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

class LastingListing;
class ZipArchive;

/// A zip, or a folder inside one. Immutable, and cheap to copy.
class ZipFolder {
 public:
  /// What `path` names, as "a.zip" and "a.zip/train" do, or nothing if it leads to no zip. A local
  /// zip may have any name. Throws DataError for a damaged zip, and `std::invalid_argument` if it
  /// has no such folder.
  static std::optional<ZipFolder> find(const std::string& path);

  const FileInfo& zip() const noexcept;
  bool is_whole_zip() const noexcept { return prefix_.empty(); }

  /// The folder `name` in this one.
  ZipFolder below(std::string_view name) const;

  /// Shows everything below it. A folder's path ends in a slash, but not every zip lists those.
  void visit(const std::function<void(std::string_view relative, std::uint64_t size)>& see) const;

  /// As in "a.zip, member train/1.jpg".
  std::string name_of(std::string_view relative) const;

  /// Throws a DataError, which leaves naming the member to the caller.
  Buffer read(std::string_view relative, std::uint64_t limit) const;

 private:
  ZipFolder(std::shared_ptr<const ZipArchive> archive, std::string prefix)
      : archive_(std::move(archive)), prefix_(std::move(prefix)) {}

  std::shared_ptr<const ZipArchive> archive_;
  std::string prefix_;
};

/// The files below a root, which is a folder, a ZipFolder or a URL. Thread-safe.
class FileTree {
 public:
  /// An empty `root` admits every path and URL. Throws `std::invalid_argument` if a local root does
  /// not exist. A revision on the Hub stays at one commit: the root's now, any other at first use.
  explicit FileTree(const std::string& root);

  bool may_be_remote() const noexcept { return root_.empty() || is_url(root_); }

  /// What to show for the file at `path`.
  std::string name_of(std::string_view path) const;

  /// Throws a DataError, which leaves naming the file to the caller.
  Buffer read(std::string_view path, std::uint64_t limit) const;

  /// The file at `path`, for reading parts of it. Only without a root. Throws as `read` does.
  FileInfo find(std::string_view path) const;

 private:
  std::string pinned(std::string_view path) const;
  std::string locate(const std::string& relative) const;

  std::string root_;
  std::string name_;
  std::optional<ZipFolder> zip_;
  std::shared_ptr<LastingListing> commits_;  // only without a root
};

/// All of a file whose size is known. Throws DataError.
Buffer read_whole(const FileInfo& file, std::uint64_t limit);

}  // namespace feedline::io
