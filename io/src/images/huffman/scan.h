#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "feedline/io/internal/scratch.h"

namespace feedline::io::huffman {

/// The coded data of a JPEG's scan as one run of bits, without byte stuffing and restart markers.
struct Scan {
  /// Bit positions stay below 2^31.
  static constexpr std::size_t kMaxBytes = (std::size_t{1} << 28U) - 64;

  /// How many bytes after the end can be read.
  static constexpr std::size_t kSlack = 32;

  /// Takes the rest of the file after the scan's header. Gives nothing unless the restart markers
  /// are in order, and the marker that ends the image or the end of the file comes next.
  static std::optional<Scan> unstuff(std::string_view rest);

  const std::uint8_t* data() const { return bytes.as<std::uint8_t>(); }

  Scratch bytes;
  std::vector<std::uint32_t> interval_ends;  ///< the bit position after each restart interval
};

/// The bits from `position` on, at the top of a word. At least 57 are valid.
inline std::uint64_t peek(const std::uint8_t* data, std::size_t position) {
  std::uint64_t word = 0;
  std::memcpy(&word, data + position / 8, sizeof(word));
  if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
  return word << (position % 8);
}

}  // namespace feedline::io::huffman
