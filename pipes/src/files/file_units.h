#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "feedline/pipes/internal/file_stream.h"

namespace feedline::engine {

/// What one reader reads from start to end: a whole file, or one of its parts.
struct FileUnit {
  static constexpr std::uint64_t kToTheEnd = std::numeric_limits<std::uint64_t>::max();

  std::uint32_t file = 0;
  /// How many of the file's records come before its start, and before its end.
  std::uint64_t first = 0;
  std::uint64_t end = kToTheEnd;
  /// In proportion to its records, as far as that is known. Never 0.
  std::uint64_t weight = 1;
};

/// The units of a stream, in the order of its files. They decide its order, so they depend only on
/// the data.
struct FileUnits {
  enum class Kind : std::uint8_t {
    kFiles,         ///< weights are about the unpacked sizes
    kParts,         ///< weights are counts of records
    kVersion1Files  ///< files are never split, and weights are ignored
  };

  /// `unpacked` has, for each file, the size of its contents if that is known.
  static FileUnits of_files(const std::vector<io::FileInfo>& files,
                            const std::vector<std::optional<std::uint64_t>>& unpacked);
  static FileUnits of_parts(const std::vector<io::FileInfo>& files, const FileFormat& format);
  static FileUnits of_version_1(std::size_t files);

  /// Whether they are dealt to `lanes` lanes. If not, a stride divides the stream.
  bool are_dealt(std::uint64_t lanes) const;

  /// How many units take turns in one of `lanes` shuffled lanes.
  std::size_t interleaved(std::uint64_t lanes) const;

  Kind kind = Kind::kFiles;
  std::vector<FileUnit> all{};
  std::uint64_t weight = 0;
  /// Of the files, as they are stored.
  std::uint64_t bytes = 0;
};

}  // namespace feedline::engine
