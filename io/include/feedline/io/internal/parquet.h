// The layout of Parquet files: where each row group's columns lie. Decoding them is left to others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

class Table;

/// One file's footer, without its statistics and cut up by row group, so that opening a row group
/// costs the same however many there are. Immutable, and cheap to copy.
class ParquetIndex {
 public:
  /// Each is taken from the user's cache, or else read and saved there, many at a time. Throws
  /// DataError for a file that may be sound but cannot be reached.
  static std::vector<ParquetIndex> open(const std::vector<FileInfo>& files);

  /// Set if the footer cannot be read. Nothing else may then be called.
  const std::optional<DataError>& damage() const noexcept { return damage_; }

  /// How many rows each row group has.
  std::vector<std::uint64_t> rows() const;

  /// A Parquet file that has this one's schema and no rows.
  std::string schema() const;

 private:
  friend class RowGroup;

  std::shared_ptr<const Table> table_;
  std::optional<DataError> damage_;
};

/// One row group as a Parquet file of its own, in which only some columns can be read. One caller
/// at a time.
class RowGroup {
 public:
  /// `columns` are names of top-level columns, or empty for all. Throws DataError.
  RowGroup(const ParquetIndex& index, FileInfo file, std::size_t number,
           const std::vector<std::string>& columns);

  /// Starts to download the first columns of a remote file, and does not wait for them.
  void fetch_ahead();

  std::uint64_t size() const noexcept { return data_size_ + footer_.size(); }
  /// The end of the file, which says where its columns are.
  const std::string& footer() const noexcept { return footer_; }

  /// The sizes of one chosen column's pages.
  struct Column {
    std::uint64_t packed = 0;
    std::uint64_t unpacked = 0;
  };
  const std::vector<Column>& columns() const noexcept { return columns_; }

  /// The most that it keeps of a remote file's bytes.
  std::uint64_t download_bytes() const;

  /// Fills all of `out`, or throws DataError.
  void read_at(std::uint64_t offset, std::span<std::byte> out);

 private:
  /// Bytes that follow each other in both files: a large column, or several small ones.
  struct Stretch {
    std::uint64_t origin = 0;  ///< in the real file
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    /// The last part that was downloaded, and its offset in the stretch.
    Buffer window{};
    std::uint64_t window_start = 0;
  };

  std::uint64_t add(std::uint64_t origin, std::uint64_t size);
  /// These fill some of `out`, and return how much.
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out);
  std::size_t download(Stretch& stretch, std::uint64_t offset, std::span<std::byte> out);
  void expect(std::size_t number, std::uint64_t offset) const;

  FileInfo file_;
  std::unique_ptr<File> remote_;
  std::vector<Stretch> stretches_;
  std::vector<Column> columns_;
  std::uint64_t data_size_ = 0;
  std::string footer_;
};

}  // namespace feedline::io
