#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// A file that its dataset keeps open, or else one that was opened for this use alone.
class OpenFile {
 public:
  OpenFile() = default;
  explicit OpenFile(const File& kept) noexcept : file_(&kept) {}
  explicit OpenFile(std::unique_ptr<File> own) noexcept : file_(own.get()), own_(std::move(own)) {}

  explicit operator bool() const noexcept { return file_ != nullptr; }
  const File& operator*() const noexcept { return *file_; }
  const File* operator->() const noexcept { return file_; }

  /// The file if it outlives this, and else null.
  const File* kept() const noexcept { return own_ ? nullptr : file_; }

 private:
  const File* file_ = nullptr;
  std::unique_ptr<File> own_;
};

/// Keeps a dataset's local files open. All of these together take at most 256 descriptors, and a
/// quarter of the process's limit. Thread-safe.
class KeptFiles {
 public:
  enum class When : std::uint8_t {
    kAlways,  ///< for records that cost less to read than a file does to open
    kSlow,    ///< once opening has proved slow
  };

  /// `files` must outlive it.
  KeptFiles(const std::vector<FileInfo>& files, When when);
  ~KeptFiles();
  KeptFiles(const KeptFiles&) = delete;
  KeptFiles& operator=(const KeptFiles&) = delete;

  /// Throws DataError.
  OpenFile open(std::size_t index) const;

  /// Keeps a local file from now on, whatever `When` says. Null if no more may be kept. Throws
  /// DataError.
  const File* keep(std::size_t index) const;

 private:
  const std::vector<FileInfo>& files_;
  When when_;
  mutable std::vector<std::atomic<File*>> open_;
};

}  // namespace feedline::io
