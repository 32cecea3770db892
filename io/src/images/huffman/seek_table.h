#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "images/huffman/automaton.h"
#include "images/huffman/scan.h"

namespace feedline::io::huffman {

/// All that decoding needs to start at an MCU.
struct SeekPoint {
  std::uint32_t position = 0;
  std::array<JCOEF, MAX_COMPS_IN_SCAN> dc{};  ///< what each component's next difference is added to
};

/// The seek points of a scan that is known to be sound: every `stride`th MCU's of each row.
struct SeekTable {
  /// Walks the whole scan and notes every MCU. Gives nothing if the scan is irregular or damaged.
  static std::optional<SeekTable> survey(const jpeg_decompress_struct& jpeg,
                                         const Automaton<Step>& automaton, const Scan& scan);

  /// A few points of each row of a survey's table, in about five bytes each.
  std::string packed(const jpeg_decompress_struct& jpeg) const;

  /// Gives nothing unless `bytes` hold the points for `jpeg`, and each is inside `scan`.
  static std::optional<SeekTable> unpack(std::string_view bytes, const jpeg_decompress_struct& jpeg,
                                         const Scan& scan);

  std::size_t per_row() const { return (columns + stride - 1) / stride; }
  const SeekPoint& at(std::size_t row, std::size_t column) const {
    return points[row * per_row() + column / stride];
  }

  std::size_t columns;
  std::size_t stride;
  std::vector<SeekPoint> points;
};

/// How many MCUs follow each other without a restart.
inline std::size_t restart_interval(const jpeg_decompress_struct& jpeg) {
  const std::size_t all = std::size_t{jpeg.MCU_rows_in_scan} * jpeg.MCUs_per_row;
  return jpeg.restart_interval != 0 && jpeg.restart_interval < all ? jpeg.restart_interval : all;
}

}  // namespace feedline::io::huffman
