#include "images/huffman/steps.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace feedline::io::huffman {
namespace {

/// Calls `fill(code, entries, count)` for the entries of each code in a table that `index` bits
/// index, and clears the rest.
template <class Entry, class Fill>
void fill_table(const Codebook& codes, unsigned index, Entry* table, const Fill& fill) {
  Entry* next = table;
  codes.for_each(index, [&](const Code& code) {
    const std::size_t count = std::size_t{1} << (index - code.length);
    if (code.bits() <= kMaxTableBits) {
      fill(code, next, count);
    } else {
      std::fill_n(next, count, Entry{});
    }
    next += count;
  });
  std::fill(next, table + (std::size_t{1} << index), Entry{});
}

/// The coefficients that `move` passes, without the end of the block.
unsigned passed(std::uint16_t move) { return move % DCTSIZE2; }

/// Whether more of its block follows `code` within `index` bits.
bool is_followed(const Code& code, unsigned index) {
  return code.bits() < index && !code.ends_block();
}

/// The step for `code` when its value starts with the bit `positive`.
Step single(const Code& code, bool positive) {
  const unsigned size = code.value_bits();
  const unsigned lowest = positive ? 0 : 1 - (1U << size);
  return {.move = code.move(),
          .bias = static_cast<std::uint16_t>(lowest - (code.word << size)),
          .first_value = 0,
          .first_advance = static_cast<std::uint8_t>(code.is_dc ? 0 : state_in(code.move())),
          .rest = static_cast<std::uint8_t>(64 - code.bits())};
}

/// One entry has no room for the sign, and so no answer, unless there is no value.
void fill_signs(const Code& code, Step* entries, std::size_t count) {
  std::fill_n(entries, count / 2, single(code, false));
  std::fill(entries + count / 2, entries + count,
            count > 1 || code.value_bits() == 0 ? single(code, true) : Step{});
}

}  // namespace

void Hop::fill_singles(const Codebook& codes, Hop* table) {
  fill_table(codes, kSingleIndex, table, [](const Code& code, Hop* entries, std::size_t count) {
    std::fill_n(entries, count, Hop{code.move()});
  });
}

// What follows a symbol is found in the table for the bits that it leaves of the index. So those
// are made first: the one for n bits starts at 2^n in `shorter`.
void Hop::fill_several(const Codebook& codes, Hop* table) {
  std::array<Hop, 1U << kSeveralIndex> shorter;
  for (unsigned index = 1; index <= kSeveralIndex; ++index) {
    const auto fill = [&](const Code& code, Hop* entries, std::size_t count) {
      const std::uint16_t first = code.move();
      if (!is_followed(code, index)) return void(std::fill_n(entries, count, Hop{first}));
      const std::size_t period = std::size_t{1} << (index - code.bits());
      for (std::size_t i = 0; i < period; ++i) {
        const std::uint16_t rest = shorter[period + i].move;
        const auto both = static_cast<std::uint16_t>(first + rest);
        const bool fits = passed(first) + passed(rest) <= kReach &&
                          position_in(first) + position_in(rest) <= kMaxTableBits;
        entries[i].move = fits ? both : first;
      }
      for (std::size_t done = period; done < count; done *= 2) {
        std::copy_n(entries, done, entries + done);
      }
    };
    fill_table(codes, index, index < kSeveralIndex ? &shorter[1U << index] : table, fill);
  }
}

Step Step::of(const Code& code, std::uint64_t window) {
  return single(code, (window << code.length >> 63U) != 0);
}

void Step::fill_singles(const Codebook& codes, Step* table) {
  fill_table(codes, kSingleIndex, table, fill_signs);
}

void Step::fill_several(const Codebook& codes, Step* table) {
  fill_table(codes, kSeveralIndex, table, [&](const Code& code, Step* entries, std::size_t count) {
    if (!is_followed(code, kSeveralIndex) || state_in(code.move()) > kReach) {
      return fill_signs(code, entries, count);
    }
    const unsigned index = kSeveralIndex - code.bits();
    fill_table(codes, index, entries, fill_signs);
    // The first value's entries hold the second symbols, so they are overwritten last.
    for (std::size_t value = count >> index; value-- > 0;) {
      const auto bits = static_cast<unsigned>(code.word << code.value_bits() | value);
      const std::uint64_t window = std::uint64_t{bits} << (64 - code.bits());
      const Step first = of(code, window);
      for (std::size_t i = 0; i < std::size_t{1} << index; ++i) {
        const Step second = entries[i];
        const unsigned second_bits = position_in(second.move);
        entries[(value << index) + i] =
            second.move == 0 || code.bits() + second_bits > kMaxTableBits
                ? first
                : Step{.move = static_cast<std::uint16_t>(first.move + second.move),
                       .bias = static_cast<std::uint16_t>(second.bias - (bits << second_bits)),
                       .first_value = first.value(window),
                       .first_advance = first.first_advance,
                       .rest = static_cast<std::uint8_t>(first.rest - second_bits)};
      }
    }
  });
}

}  // namespace feedline::io::huffman
