// Tables that are stored by column, and whose rows pass through a pipe as references.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "feedline/core/value.h"

namespace feedline {

/// What `footprint` counts for a str, bytes, tensor or container, besides its contents.
inline constexpr std::size_t kBoxedFootprint = sizeof(Value) + 32;

/// A row of a record batch, and its place among the rows that are collated.
struct Pick {
  std::uint32_t row = 0;
  std::uint32_t place = 0;
};

/// The cells of one column. Immutable. A cell must have passed `measure` before any other use.
class ColumnArray {
 public:
  virtual ~ColumnArray() = default;

  /// The cell, which shares no memory with the column.
  virtual Value at(std::size_t row) const = 0;

  /// The cell where it lies, if it is a str that can be had without a copy.
  virtual std::optional<std::string_view> text(std::size_t /*row*/) const { return std::nullopt; }

  /// A hint that `at` or `text` will soon be called for the row.
  virtual void prefetch(std::size_t /*row*/) const {}

  /// The memory of the cells from `first` to `last`, if they are small and lie back to back.
  virtual std::string_view stretch(std::size_t /*first*/, std::size_t /*last*/) const { return {}; }

  /// The footprint of `at(row)`. Throws DataError if the cell is damaged or has no value.
  virtual std::size_t measure(std::size_t row) const { return footprint(at(row)); }

  /// Set if no cell can be bad, and all have about this footprint.
  virtual std::optional<std::size_t> fixed_footprint() const { return std::nullopt; }

  /// Whether `at` takes an interpreter's lock.
  virtual bool interpreted() const { return false; }

  /// A hash of the cell's contents. Saved states hold these, so they must never change.
  virtual std::uint64_t hash(std::size_t row) const;

  /// The type and shape that collation gives the cell, if it is a number or a tensor.
  virtual std::optional<TensorSpec> spec(std::size_t /*row*/) const { return std::nullopt; }

  /// Writes each picked cell to its place in `out`, an array of cells of `spec`. Returns false if
  /// one has another spec, or none. Meanwhile it may bring `coming` into the processor's cache.
  virtual bool gather(std::span<const Pick> /*picks*/, const TensorSpec& /*spec*/,
                      std::byte* /*out*/, std::string_view /*coming*/) const {
    return false;
  }
};

using ColumnArrayPtr = std::unique_ptr<const ColumnArray>;

/// A column of the given values, which are plain or never change.
ColumnArrayPtr listed_column(List cells);

/// Named columns of one length. Immutable.
class RecordBatch : public std::enable_shared_from_this<RecordBatch> {
 public:
  /// For memory that can go bad, as a file's map can: throws DataError if it has.
  using Check = std::function<void()>;

  /// `owner` keeps the columns' memory alive. Throws DataError if a name comes twice, or there are
  /// more rows than a Pick can name.
  RecordBatch(List names, std::vector<ColumnArrayPtr> columns, std::size_t size,
              std::shared_ptr<const void> owner = nullptr, Check check = {});

  std::size_t size() const noexcept { return size_; }
  const List& names() const noexcept { return names_; }
  const ColumnArray& column(std::size_t index) const { return *columns_[index]; }
  bool interpreted() const noexcept { return interpreted_; }

  /// A row as a dict. Until someone looks into it, it is only a reference that keeps this batch
  /// alive. Throws DataError, naming the column, for a bad row.
  Value row(std::size_t number) const;

  /// The footprint of a row. Throws as `row` does.
  std::size_t measure(std::size_t number) const;

  /// About how much of the columns a row takes that has this footprint.
  std::size_t stored_bytes(std::size_t footprint) const noexcept {
    return footprint - fixed_footprint_ + fixed_bytes_;
  }

  /// The fields of a row that has passed `measure`. Throws as `verify` does.
  Dict fields(std::size_t number) const;

  /// Throws DataError if the cells that have been read so far cannot be trusted.
  void verify() const {
    if (check_) check_();
  }

 private:
  std::shared_ptr<const void> owner_;
  Check check_;
  List names_;
  std::vector<ColumnArrayPtr> columns_;
  std::size_t size_;
  bool interpreted_ = false;
  std::size_t fixed_footprint_ = kBoxedFootprint;
  std::size_t fixed_bytes_ = 1;
  std::vector<std::size_t> varying_;  // the columns that those two leave out
};

using RecordBatchPtr = std::shared_ptr<const RecordBatch>;

/// Where a row's cells lie.
struct StoredRow {
  /// Nothing unless `value` is a row of a record batch that nobody has looked into.
  static std::optional<StoredRow> of(const Value& value);

  RecordBatchPtr batch;
  std::uint32_t number = 0;
};

/// Consecutive good rows of a record batch. One thread measures them, and another may then take
/// them. Far less memory so passes between the two than if the first made the rows' values.
class RowRun {
 public:
  struct Limits {
    std::size_t rows;
    /// It ends with the row that brings it to this footprint, and before one above `row_bytes`.
    std::size_t bytes;
    std::size_t row_bytes;
  };

  RowRun() = default;
  /// It is empty if row `first` is bad, or the batch is `interpreted`.
  RowRun(RecordBatchPtr batch, std::size_t first, const Limits& limits);

  /// Of the rows that are left.
  std::size_t size() const noexcept { return footprints_.size() - taken_; }
  std::size_t next_footprint() const noexcept { return footprints_[taken_]; }
  /// The footprint of all that it was made with.
  std::size_t bytes() const noexcept { return bytes_; }

  /// The next row, as `RecordBatch::row` gives it.
  Value take();

 private:
  RecordBatchPtr batch_;
  std::size_t first_ = 0;
  std::vector<std::size_t> footprints_;
  std::size_t bytes_ = 0;
  std::size_t taken_ = 0;
  /// Copies of `batch_` for the next rows. An atomic count waits for all the writes before it, so
  /// it is cheaper to raise it many times in a row.
  std::vector<RecordBatchPtr> shares_;
};

/// For a stage that keeps only one row in `one_in`. Has a row, or those in a tuple, let go of their
/// batches if they would keep far more memory alive than their footprints say.
void detach_rows(const Value& value, std::size_t one_in = ~std::size_t{0});

/// Rows of record batches that have the same columns, in the order in which they are collated.
class RowSelection {
 public:
  /// Nothing unless all `values` are such rows that nobody has looked into. No other thread may use
  /// the list.
  static std::optional<RowSelection> of(const List& values);

  /// The row must have passed `RecordBatch::measure`.
  void add(const RecordBatchPtr& batch, std::uint32_t row);

  /// It must not be empty.
  const List& names() const { return groups_.front().batch->names(); }

  /// One column's cells as a tensor, if all are numbers or tensors of one type and shape.
  std::optional<Tensor> stack(std::size_t column, Allocator& allocator) const;
  List cells(std::size_t column) const;

 private:
  struct Group {
    RecordBatchPtr batch;
    std::vector<Pick> picks{};
    /// The least and the greatest of their rows.
    std::uint32_t first = ~std::uint32_t{0};
    std::uint32_t last = 0;
  };

  std::string_view stretch_of(std::size_t group, std::size_t column) const;

  /// The slot that holds `batch`'s group, or else the free one where that belongs.
  std::uint32_t& slot_of(const RecordBatch* batch);

  std::vector<Group> groups_;
  /// A hash table from a batch to its group's index plus 1.
  std::vector<std::uint32_t> slots_;
  std::uint32_t size_ = 0;
};

}  // namespace feedline
