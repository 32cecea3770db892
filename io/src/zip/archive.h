#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "feedline/io/internal/kept_files.h"
#include "index/table.h"
#include "zip/directory.h"

namespace feedline::io {

/// The members of a zip, local or remote, sorted by name. Immutable.
class ZipArchive {
 public:
  /// A local zip's index is taken from the user's cache, or else built and saved there. Throws a
  /// DataError that names the file.
  explicit ZipArchive(FileInfo zip);

  const FileInfo& file() const noexcept { return zip_.front(); }
  std::uint64_t size() const noexcept { return table_->size(); }
  ZipMember operator[](std::uint64_t index) const;

  /// The index of the first member whose name is not below `name`, or `size()`.
  std::uint64_t lower_bound(std::string_view name) const;

  /// The member's contents, with their checksum verified. Throws DataError.
  Buffer read(std::string_view name, std::uint64_t limit) const;

 private:
  Buffer read_packed(const ZipMember& member) const;

  std::vector<FileInfo> zip_;  // only one
  KeptFiles kept_{zip_, KeptFiles::When::kSlow};
  TablePtr table_;
};

}  // namespace feedline::io
