#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io::remote {

/// The files of one scheme. A subclass only talks to its servers. This class adds the Listing, the
/// disk cache and random access.
class RemoteFileSystem : public FileSystem {
 public:
  std::vector<std::optional<FileInfo>> stat(std::span<const std::string> paths) const final;
  std::vector<FileInfo> list(const FileInfo& folder, bool recursive) const final;
  StreamPtr stream(const FileInfo& file, std::uint64_t offset) const final;
  std::unique_ptr<File> open(const FileInfo& file) const final;

  /// A path for the folder `root` that keeps its meaning. The folder need not exist. Throws
  /// `std::invalid_argument` if nothing below it could ever be read.
  virtual std::string pin(const std::string& root) const { return root; }

  /// The bytes from `begin` up to `end` or the file's end, with retries. It does not wait.
  virtual StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin,
                             std::uint64_t end) const = 0;

 protected:
  /// As `stat`, but without names, and with a path only if it differs from the one asked for.
  virtual std::vector<std::optional<FileInfo>> look_up(
      std::span<const std::string> paths) const = 0;

  /// As `list`, but without names, and with paths that are relative to the folder.
  virtual std::vector<FileInfo> entries_of(const FileInfo& folder, bool recursive) const = 0;

  /// A URL that tells the file from all others in the cache, on whichever server.
  virtual std::string address_of(const FileInfo& file) const = 0;
};

/// The one that serves `url`. Throws `std::invalid_argument` if there is none.
const RemoteFileSystem& file_system_of(std::string_view url);

/// For "http://" and "https://", "s3://", "gs://", "hf://", and the schemes of a ForeignStorage.
const RemoteFileSystem& web_file_system();
const RemoteFileSystem& s3_file_system();
const RemoteFileSystem& gcs_file_system();
const RemoteFileSystem& hub_file_system();
const RemoteFileSystem& foreign_file_system();

}  // namespace feedline::io::remote
