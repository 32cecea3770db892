#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// Keeps a dataset's local files open, since opening one costs more than reading a line of it.
/// All of these together take at most about 256 descriptors, and a quarter of the process's limit.
/// Thread-safe.
class KeptFiles {
 public:
  /// `files` must outlive it.
  explicit KeptFiles(const std::vector<FileInfo>& files);
  ~KeptFiles();
  KeptFiles(const KeptFiles&) = delete;
  KeptFiles& operator=(const KeptFiles&) = delete;

  /// The file, which is opened at its first use. Null if no more may be kept. Throws DataError.
  const File* get(std::size_t index) const;

  const std::vector<FileInfo>& files() const noexcept { return files_; }

 private:
  const std::vector<FileInfo>& files_;
  mutable std::vector<std::atomic<File*>> open_;
};

}  // namespace feedline::io
