#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/core/errors.h"

namespace feedline::io {

/// For a table whose checksum is right, but which this library cannot have written.
DataError damaged_index();

/// Packs numbers and strings into a row, each number in as few bytes as it needs.
class RowWriter {
 public:
  RowWriter& number(std::uint64_t number);
  RowWriter& text(std::string_view text);

  const std::string& bytes() const noexcept { return bytes_; }

 private:
  std::string bytes_;
};

/// Unpacks what a RowWriter wrote, in the same order. The row must outlive it. Throws DataError.
class RowReader {
 public:
  explicit RowReader(std::string_view row) : rest_(row) {}

  std::uint64_t number();
  std::string_view text();
  bool at_end() const noexcept { return rest_.empty(); }

 private:
  std::string_view rest_;
};

/// Rows of bytes and a summary, in one block that is the same in memory and on disk, so that
/// opening a saved table parses nothing. Immutable.
///
/// The block is the rows, the summary, the offset at which each of those ends, the number of rows,
/// and a checksum of all that. The numbers have eight bytes.
class Table {
 public:
  class Builder {
   public:
    void add(const RowWriter& row);
    std::shared_ptr<const Table> finish(const RowWriter& summary) &&;

   private:
    std::string bytes_;
    std::vector<std::uint64_t> ends_;
  };

  /// Null if `block` is damaged.
  static std::shared_ptr<const Table> from_block(Buffer block);

  std::uint64_t size() const noexcept { return size_; }
  RowReader operator[](std::uint64_t row) const;
  /// A hint that the row will soon be read.
  void expect(std::uint64_t row) const;
  RowReader summary() const { return (*this)[size_]; }
  std::string_view block() const noexcept { return block_.view(); }

 private:
  explicit Table(Buffer block);

  Buffer block_;
  std::uint64_t size_;
};

using TablePtr = std::shared_ptr<const Table>;

}  // namespace feedline::io
