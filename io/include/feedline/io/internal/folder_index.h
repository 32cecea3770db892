#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/io/internal/file_tree.h"

namespace feedline::io {

class Table;

/// A kind of file that a folder of classes holds.
struct Medium {
  std::string_view plural;      ///< for messages
  std::string_view format;      ///< of the saved index
  std::string_view extensions;  ///< each between spaces
};

inline constexpr Medium kImages{"images", "folder1",
                                " jpg jpeg jpe jfif png webp avif bmp gif pbm pgm ppm tif tiff "};
inline constexpr Medium kSounds{
    "sound files", "sounds1",
    " wav wave flac ogg oga opus mp3 mp2 m4a aac mka aif aiff aifc au caf w64 rf64 sph "};
inline constexpr Medium kVideos{"videos", "videos1", " mp4 m4v mov webm mkv avi "};

/// One medium's files in a folder that has one subfolder for each class, in torchvision's order.
/// Immutable, and cheap to copy.
class FolderIndex {
 public:
  struct Entry {
    std::string key;  ///< the path below the root
    std::int64_t label = 0;
    FileInfo file;  ///< a zip's member has only a name and a size
  };

  /// The index of a local folder is taken from the user's cache, or else built and saved there.
  explicit FolderIndex(FileInfo root, const Medium& medium = kImages);

  /// A whole zip stands for the folder that it was made of, if it holds nothing else.
  explicit FolderIndex(const ZipFolder& root, const Medium& medium = kImages);

  std::uint64_t size() const;
  Entry operator[](std::uint64_t index) const;

  /// The subfolders' names, sorted by bytes. A label is a place in this list.
  const std::vector<std::string>& classes() const noexcept { return classes_; }

  /// A hash of the classes and of the files' keys and sizes.
  std::uint64_t digest() const noexcept { return digest_; }

  const Medium& medium() const noexcept { return medium_; }
  bool is_zip() const noexcept { return zip_.has_value(); }

  /// The file's bytes. Throws DataError. A file that differs from its entry also has the saved
  /// index removed.
  Buffer read(const Entry& entry, std::uint64_t limit) const;

  /// Fails as `read` would for a local file that differs from its entry, but reads nothing.
  void verify(const Entry& entry) const;

 private:
  void read_summary();

  FileInfo root_;
  Medium medium_;
  std::optional<ZipFolder> zip_;
  std::shared_ptr<const Table> table_;
  std::vector<std::string> classes_;
  std::uint64_t digest_ = 0;
};

}  // namespace feedline::io
