#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "images/huffman/codes.h"
#include "images/huffman/steps.h"
#include "images/libjpeg.h"

namespace feedline::io::huffman {

inline constexpr std::size_t kStatesPerBlock = 2 * DCTSIZE2;

/// The state at the start of a block of the MCU.
constexpr std::size_t state_before(std::size_t block) { return block * kStatesPerBlock; }

/// A scan's Huffman tables as a state machine, so that decoding needs no branch at the end of a
/// block or between components. A state stands for a block of the MCU and how many of its
/// coefficients have been passed. With 64 or more, the next block starts, as with none. A move is
///
///     cursor += wrap[state] + lookup(state, window).move;
///
/// `Entry` is Hop or Step.
template <class Entry>
struct Automaton {
  static constexpr std::size_t kStates = D_MAX_BLOCKS_IN_MCU * kStatesPerBlock;
  static_assert(kStates <= 1U << kStateBits);

  /// This thread's automaton, set up for `jpeg` until the next call. Tables that the last image had
  /// too are kept. `jpeg` must have started a baseline scan, which checks its tables.
  static const Automaton& of(const jpeg_decompress_struct& jpeg);

  const Entry& lookup(std::size_t state, std::uint64_t window) const {
    return table[state][window >> shift[state]];
  }

  /// Decodes one symbol the slow way. Its `move` is 0 if `window` starts with no code.
  Entry search(std::size_t state, std::uint64_t window) const;

  // For each state:
  std::array<const Entry*, kStates> table;
  std::array<std::int64_t, kStates> wrap;   ///< what leads from a block's end to the next's start
  std::array<std::size_t, kStates> opens;   ///< an output's size if a block starts next, else 0
  std::array<std::uint8_t, kStates> shift;  ///< what leaves its table's index of a window
  std::array<std::uint8_t, kStates> place;  ///< where the coefficient passed last belongs

  std::size_t blocks_per_mcu;

 private:
  /// What belongs to one of JPEG's table numbers.
  struct Tables {
    std::array<Entry, 1U << Entry::kSeveralIndex> several;
    std::array<Entry, 1U << Entry::kSingleIndex> singles;
    std::array<Entry, 1U << Entry::kSingleIndex> dc;
    Codebook ac_codes;
    Codebook dc_codes;
  };

  void set_up(const jpeg_decompress_struct& jpeg);
  void define_states(std::size_t block, const Tables& dc, const Tables& ac);

  std::array<Tables, NUM_HUFF_TBLS> tables_;
  /// For each block of the MCU, its AC and its DC codes.
  std::array<std::array<const Codebook*, 2>, D_MAX_BLOCKS_IN_MCU> codes_;
};

}  // namespace feedline::io::huffman
