#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/io/internal/file_tree.h"

namespace feedline::io {

class Table;

/// The image files of a folder that has one subfolder for each class, in torchvision's order.
/// Immutable, and cheap to copy.
class FolderIndex {
 public:
  struct Entry {
    std::string key;  ///< the path below the root
    std::int64_t label = 0;
    FileInfo file;  ///< a zip's member has only a name and a size
  };

  /// The index of a local folder is taken from the user's cache, or else built and saved there.
  explicit FolderIndex(FileInfo root);

  /// A whole zip stands for the folder that it was made of, if it holds nothing else.
  explicit FolderIndex(const ZipFolder& root);

  std::uint64_t size() const;
  Entry operator[](std::uint64_t index) const;

  /// The subfolders' names, sorted by bytes. A label is a place in this list.
  const std::vector<std::string>& classes() const noexcept { return classes_; }

  /// A hash of the classes and of the files' keys and sizes.
  std::uint64_t digest() const noexcept { return digest_; }

  /// The image's bytes. Throws DataError. A file that differs from its entry also has the saved
  /// index removed.
  Buffer read(const Entry& entry, std::uint64_t limit) const;

 private:
  void read_summary();

  FileInfo root_;
  std::optional<ZipFolder> zip_;
  std::shared_ptr<const Table> table_;
  std::vector<std::string> classes_;
  std::uint64_t digest_ = 0;
};

}  // namespace feedline::io
