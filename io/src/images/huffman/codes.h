// The symbols of a JPEG's Huffman tables, and what each does to a walk.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "images/libjpeg.h"

namespace feedline::io::huffman {

/// A bit position and a state in one word, so that one addition moves both. Several walks at once
/// have no register to spare.
inline constexpr unsigned kStateBits = 11;
constexpr std::uint64_t pack(std::uint64_t position, std::uint64_t state) {
  return position << kStateBits | state;
}
constexpr std::uint64_t position_in(std::uint64_t packed) { return packed >> kStateBits; }
constexpr std::size_t state_in(std::uint64_t packed) { return packed % (1U << kStateBits); }

struct Code {
  unsigned value_bits() const { return symbol % 16; }
  unsigned bits() const { return length + value_bits(); }
  bool ends_block() const { return !is_dc && value_bits() == 0 && symbol / 16 != 15; }

  /// The bits that it consumes with its value, packed with the coefficients that it passes, of
  /// which 64 end any block.
  std::uint16_t move() const {
    return static_cast<std::uint16_t>(pack(bits(), ends_block() ? DCTSIZE2 : symbol / 16 + 1));
  }

  unsigned word;
  unsigned length;
  unsigned symbol;  ///< a run of zeros times 16, plus the number of bits in the value
  bool is_dc;
};

/// A Huffman table, arranged to find a code of any length.
class Codebook {
 public:
  /// Takes the codes of `table`, which libjpeg must have checked. Returns whether they are new.
  bool assign(const JHUFF_TBL& table, bool is_dc);

  /// The code that `window` starts with, found the slow way.
  std::optional<Code> search(std::uint64_t window) const;

  /// Calls `visit` for the codes of up to `longest` bits, in the order of their words.
  template <class Visit>
  void for_each(unsigned longest, const Visit& visit) const {
    const std::uint8_t* symbol = table_.huffval;
    unsigned word = 0;
    for (unsigned length = 1; length <= longest; ++length, word *= 2) {
      for (unsigned i = 0; i < table_.bits[length]; ++i) {
        visit(Code{word++, length, *symbol++, is_dc_});
      }
    }
  }

 private:
  static constexpr unsigned kLongestCode = 16;

  // For each length, from 1 on:
  std::array<std::int32_t, kLongestCode> ends_{};  ///< 16 bits below this start with no longer code
  std::array<std::int32_t, kLongestCode> offsets_{};  ///< from a code to its place in the symbols

  JHUFF_TBL table_{};
  bool is_dc_ = false;
  bool assigned_ = false;
};

}  // namespace feedline::io::huffman
