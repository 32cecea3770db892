#pragma once

#include <cstdint>

#include "feedline/io/internal/text_index.h"
#include "index/table.h"

// A run of extents is packed as their differences. Each starts with a number that holds its size,
// and a bit that is set if two more follow: the gap since the end of the previous extent with a bit
// for `too_long`, and the lines since that one. Without them, these are as for the previous extent.

namespace feedline::io {

class ExtentWriter {
 public:
  /// `extent` must lie after the previous one.
  void add(const TextExtent& extent) {
    const std::uint64_t gap = extent.offset - last_.offset - last_.size;
    const std::uint64_t tagged_gap = gap << 1U | (extent.too_long ? 1 : 0);
    const std::uint64_t lines = extent.line - last_.line;
    const bool differs = tagged_gap != tagged_gap_ || lines != lines_;
    row_.number(extent.size << 1U | (differs ? 1 : 0));
    if (differs) row_.number(tagged_gap_ = tagged_gap).number(lines_ = lines);
    last_ = extent;
  }

  const RowWriter& row() const noexcept { return row_; }

 private:
  RowWriter row_;
  TextExtent last_;
  std::uint64_t tagged_gap_ = 0;
  std::uint64_t lines_ = 0;
};

class ExtentReader {
 public:
  explicit ExtentReader(RowReader row) : row_(row) {}

  bool at_end() const noexcept { return row_.at_end(); }

  /// Throws DataError.
  const TextExtent& next() {
    const std::uint64_t head = row_.number();
    if ((head & 1U) != 0) {
      tagged_gap_ = row_.number();
      lines_ = row_.number();
    }
    last_ = {.offset = last_.offset + last_.size + (tagged_gap_ >> 1U),
             .size = head >> 1U,
             .line = last_.line + lines_,
             .too_long = (tagged_gap_ & 1U) != 0};
    return last_;
  }

 private:
  RowReader row_;
  TextExtent last_;
  std::uint64_t tagged_gap_ = 0;
  std::uint64_t lines_ = 0;
};

}  // namespace feedline::io
