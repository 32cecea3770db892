#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/formats.h"

namespace feedline::io {

class Table;

/// Where one record of a text file lies, without its line ending.
struct TextExtent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The line on which it starts, from 1. It is 0 for the record that stands for damage.
  std::uint64_t line = 0;
  /// Whether it is over `max_record_bytes`. Its size is then 0.
  bool too_long = false;
};

/// Where the lines or rows of a plain, local text file lie. Immutable.
///
/// The index of a damaged file has the records before the damage and one more, which is a DataError
/// to read. The damage so counts as one bad sample, as it does in a stream.
class TextIndex {
 public:
  static constexpr std::uint64_t kPieceSize = std::uint64_t{8} << 20U;

  /// One for each file, taken from the user's cache, or else built and saved there. Files are read
  /// in parallel, and so are a file's pieces of `piece_size` bytes. Throws DataError.
  static std::vector<TextIndex> open(const std::vector<FileInfo>& files, const TextFormat& format,
                                     std::uint64_t piece_size = kPieceSize);

  std::uint64_t size() const noexcept { return records_ + (damage_ ? 1 : 0); }
  const std::optional<DataError>& damage() const noexcept { return damage_; }

  /// A hash of the records' offsets.
  std::uint64_t digest() const noexcept { return digest_; }

  /// `expect` is a hint that `locate` will soon be called for the record.
  void expect(std::uint64_t record) const;
  TextExtent locate(std::uint64_t record) const;

  /// Throws DataError, and leaves it to the caller to name the line.
  Value read(const TextExtent& extent, const File& file) const;

 private:
  /// Files that have the same layout share one.
  using Parsers = std::map<std::string_view, std::shared_ptr<const RecordParser>>;

  TextIndex(std::shared_ptr<const Table> table, const FileInfo& file, const TextFormat& format,
            Parsers& parsers);

  std::shared_ptr<const Table> table_;
  std::uint64_t file_size_;
  std::uint64_t max_record_bytes_;
  std::uint64_t records_ = 0;
  std::uint64_t digest_ = 0;
  std::string encoding_;
  std::shared_ptr<const RecordParser> parser_;
  std::optional<DataError> damage_;
};

}  // namespace feedline::io
