#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

/// What proves to a cloud who is asking. Without a key and a token, requests are anonymous.
struct Credentials {
  std::string key_id{};
  std::string secret{};
  std::string token{};
  /// How long they were valid for when they were got.
  double seconds = 0;
  /// Why there are none or no newer ones, if that is a fault. It is shown, so it holds no secret.
  std::string problem{};
};

/// A failure that another try may not meet.
class TransientError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What another language's libraries add: the clouds' chains of credentials, and more schemes.
///
/// Methods may block, and run on threads that nobody joins. They throw TransientError, DataError,
/// or `std::invalid_argument` for a path that no library serves.
class ForeignStorage {
 public:
  virtual ~ForeignStorage() = default;

  /// New credentials for "aws" or "google". Nothing if that cloud's library is not installed.
  virtual std::optional<Credentials> credentials(const std::string& cloud) const = 0;

  /// Only checks that a library serves `path`.
  virtual void check(const std::string& path) const = 0;

  /// Gives a size, a version and `folder`.
  virtual std::optional<FileInfo> stat(const std::string& path) const = 0;

  /// As `FileSystem::list`, but paths are relative to `folder`.
  virtual std::vector<FileInfo> list(const std::string& folder, bool recursive) const = 0;

  struct Chunk {
    Buffer bytes;
    /// The file's, which are news if it had not been looked up.
    std::uint64_t file_size = FileInfo::kUnknownSize;
    std::string version;
  };

  /// The bytes from `begin` up to `end` or the file's end. A file that has changed is a DataError.
  virtual Chunk read(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const = 0;
};

/// `storage` must never be destroyed.
void set_foreign_storage(const ForeignStorage& storage);

/// Null unless one was set.
const ForeignStorage* foreign_storage();

}  // namespace feedline::io
