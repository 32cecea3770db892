// The entries of look-up tables, which say what the next bits of a scan stand for. Each kind has
// a table of single symbols, and one that takes several AC symbols of a block at once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "images/huffman/codes.h"
#include "images/libjpeg.h"

namespace feedline::io::huffman {

/// No entry of a table consumes more, so that three fit in what `peek` gives.
inline constexpr unsigned kMaxTableBits = 19;

/// Passes over symbols without their values.
struct Hop {
  /// What a walk makes of a block: the cursor at its start.
  using Output = std::uint64_t;

  /// How many bits index each table.
  static constexpr unsigned kSingleIndex = 9;
  static constexpr unsigned kSeveralIndex = 12;

  /// The symbols before an entry's last pass at most this many coefficients. Nearer than that to
  /// the end of a block, one of them might be the block's last, so symbols are taken singly there.
  static constexpr unsigned kReach = 8;

  /// Each step of a walk waits for the one before, and leaves the processor mostly idle. So this
  /// many walks take their steps in turn.
  static constexpr std::size_t kWalksAtOnce = 5;

  /// `window` starts with `code`.
  static Hop of(const Code& code, std::uint64_t /*window*/) { return {code.move()}; }

  static void fill_several(const Codebook& codes, Hop* table);
  static void fill_singles(const Codebook& codes, Hop* table);

  /// The sum of its codes' moves. It is 0 where a table has no answer.
  std::uint16_t move;
};

/// Decodes one symbol or two. Of a single one, the `first_` fields write a zero where it does no
/// harm. The members that a Hop has too mean the same.
struct Step {
  using Output = std::array<JCOEF, DCTSIZE2>;

  static constexpr unsigned kSingleIndex = 9;
  static constexpr unsigned kSeveralIndex = 11;
  static constexpr unsigned kReach = 6;
  static constexpr std::size_t kWalksAtOnce = 3;

  static Step of(const Code& code, std::uint64_t window);
  static void fill_several(const Codebook& codes, Step* table);
  static void fill_singles(const Codebook& codes, Step* table);

  /// The last symbol's coefficient, given the bits that the step starts at. Only its sign needs to
  /// be among the bits that were looked up, as the rest add to it.
  std::int16_t value(std::uint64_t window) const {
    return static_cast<std::int16_t>((window >> rest) + bias);
  }

  std::uint16_t move;
  std::uint16_t bias;
  std::int16_t first_value;
  std::uint8_t first_advance;
  std::uint8_t rest;  ///< the bits of a window that it leaves
};

}  // namespace feedline::io::huffman
