// The layouts of Arrow's arrays, read where they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/arrow_abi.h"

namespace feedline::io {

/// Element `index` of a buffer, which may be misaligned.
template <class T>
T element_of(const void* buffer, std::size_t index) {
  T element;
  std::memcpy(&element, static_cast<const std::byte*>(buffer) + index * sizeof(T), sizeof(T));
  return element;
}

inline bool bit_of(const void* buffer, std::size_t index) {
  return ((element_of<std::uint8_t>(buffer, index / 8) >> (index % 8)) & 1U) != 0;
}

/// The cells from `first` on.
struct Run {
  std::size_t first = 0;
  std::size_t count = 0;
};

/// An array without its first `skipped` cells, as its parent's offset demands.
struct ArrowSlice {
  const ArrowArray& array;
  std::size_t skipped = 0;
};

class NumberColumn;

/// What all layouts share: a place in their buffers, and a bit for each cell that is not null.
class ArrowColumn : public ColumnArray {
 public:
  explicit ArrowColumn(const ArrowSlice& slice);

  Value at(std::size_t row) const override { return is_null(row) ? Value() : value(row); }
  std::size_t measure(std::size_t row) const final;
  std::uint64_t hash(std::size_t row) const final { return is_null(row) ? 0 : hash_value(row); }
  virtual std::uint64_t hash_run(Run run) const;

  std::size_t size() const noexcept { return size_; }
  bool is_null(std::size_t row) const { return valid_ != nullptr && !bit_of(valid_, offset + row); }
  bool may_have_nulls() const noexcept { return valid_ != nullptr; }
  bool has_null(Run run) const;

  /// For numbers that keep their type, and for lists of those at any depth: the numbers.
  virtual const NumberColumn* numbers() const { return nullptr; }

  /// For such a column: which of `numbers()` the cells `run` hold, if those form a rectangular
  /// array. It appends the shape of one cell to `shape`.
  virtual std::optional<Run> flatten(Run run, Shape& /*shape*/) const { return run; }

  /// For such a column: whether its type alone says that all cells have one shape.
  virtual bool has_one_shape() const { return true; }

 protected:
  // These are for cells that are not null.
  virtual Value value(std::size_t row) const = 0;
  virtual std::size_t measure_value(std::size_t /*row*/) const { return *fixed_footprint(); }
  virtual std::uint64_t hash_value(std::size_t row) const = 0;

  [[noreturn]] static void damaged();

  /// Where cell 0 lies in the buffers.
  const std::size_t offset;

 private:
  std::size_t size_;
  const void* valid_;
};

using ArrowColumnPtr = std::unique_ptr<const ArrowColumn>;

class NumberColumn : public ArrowColumn {
 public:
  using ArrowColumn::ArrowColumn;

  virtual DType dtype() const = 0;
  bool has_nan() const { return dtype() >= DType::kFloat16; }

  /// Writes the numbers as they are stored, and NaN for a null float.
  virtual void copy(Run run, std::byte* out) const = 0;

  /// A hint that `copy` will soon be called.
  virtual void expect(Run run) const = 0;

  /// For an integer.
  virtual std::size_t as_index(std::size_t row) const = 0;
};

using NumberColumnPtr = std::unique_ptr<const NumberColumn>;

/// Where each of a column's lists or strings ends.
struct Extents {
  enum class Kind : std::uint8_t { kFixed, kOffsets32, kOffsets64 };

  /// Those of cell `index` of the buffers. They must lie before `limit`.
  std::optional<Run> of(const void* offsets, std::size_t index, std::size_t limit) const;

  Kind kind = Kind::kFixed;
  std::size_t fixed_size = 0;
};

/// `dtype` is a bool, an integer or a float of Arrow's.
NumberColumnPtr number_column(const ArrowSlice& slice, DType dtype, bool typed);

ArrowColumnPtr null_column(const ArrowSlice& slice);
ArrowColumnPtr binary_column(const ArrowSlice& slice, Extents extents, bool is_text);
ArrowColumnPtr binary_view_column(const ArrowSlice& slice, bool is_text);

/// `shape`, unless it is empty, is that of the tensor that each list of numbers stands for.
ArrowColumnPtr list_column(const ArrowSlice& slice, Extents extents, ArrowColumnPtr items,
                           Shape shape = {});

/// Dicts, or tuples if there are no `names`.
ArrowColumnPtr struct_column(const ArrowSlice& slice, std::optional<List> names,
                             std::vector<ArrowColumnPtr> fields);

ArrowColumnPtr dictionary_column(const ArrowSlice& slice, NumberColumnPtr indexes,
                                 ArrowColumnPtr values);

}  // namespace feedline::io
