#include "images/huffman/automaton.h"

#include <algorithm>
#include <bitset>
#include <utility>

namespace feedline::io::huffman {
namespace {

constexpr unsigned kBlock = DCTSIZE2;

/// The first of a pair passes at most this many coefficients. Nearer than that to the end of a
/// block it might be the block's last, so symbols are taken singly there.
constexpr unsigned kPairReach = 4;

/// Where each coefficient, in the order of the scan, belongs in its block.
constexpr auto kZigzag = [] {
  std::array<std::uint8_t, kBlock> order{};
  std::size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = std::max(diagonal - 7, 0); i <= std::min(diagonal, 7); ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      order[next++] = static_cast<std::uint8_t>(row * 8 + diagonal - row);
    }
  }
  return order;
}();

struct Code {
  unsigned word;
  unsigned length;
  unsigned symbol;  ///< a run of zeros times 16, plus the number of bits in the value

  unsigned value_bits() const { return symbol % 16; }

  /// How many bits identify its step: the code word, and the sign of the value.
  unsigned lookup_bits() const { return length + (value_bits() > 0 ? 1 : 0); }
};

/// The step for `code` when its value starts with the bit `positive`.
Step single(const Code& code, bool is_dc, bool positive) {
  const unsigned size = code.value_bits();
  const unsigned run = code.symbol / 16;
  const bool ends_block = !is_dc && size == 0 && run != 15;
  const auto advance = static_cast<std::uint8_t>(ends_block ? kBlock : run + 1);
  const unsigned lowest = positive ? 0 : 1 - (1U << size);
  return {.move = static_cast<std::uint32_t>(pack(code.length + size, advance)),
          .bias = static_cast<std::uint16_t>(lowest - (code.word << size)),
          .first_value = 0,
          .first_advance = advance};
}

Codebook codebook_of(const JHUFF_TBL& codes) {
  Codebook book{.ends = {}, .offsets = {}, .symbols = codes.huffval};
  int word = 0;
  int symbol = 0;
  for (unsigned length = 1; length <= Codebook::kLongestCode; ++length, word *= 2) {
    book.offsets[length - 1] = symbol - word;
    word += codes.bits[length];
    symbol += codes.bits[length];
    book.ends[length - 1] = word << (Codebook::kLongestCode - length);
  }
  return book;
}

/// For each step of a table, how many bits identify it.
using LookupBits = std::array<std::uint8_t, 1U << Automaton::kPairIndex>;

LookupBits fill_singles(const JHUFF_TBL& codes, bool is_dc, unsigned index_bits, Step* table) {
  LookupBits bits_needed{};
  std::size_t at = 0;
  const std::uint8_t* symbol = codes.huffval;
  unsigned word = 0;
  for (unsigned length = 1; length <= index_bits; ++length, word *= 2) {
    const std::size_t span = std::size_t{1} << (index_bits - length);
    for (unsigned i = 0; i < codes.bits[length]; ++i, at += span) {
      const Code code{word++, length, *symbol++};
      const bool fits = code.lookup_bits() <= index_bits &&
                        length + code.value_bits() <= Automaton::kMaxTableBits;
      Step* half = std::fill_n(table + at, span / 2, fits ? single(code, is_dc, false) : Step{});
      std::fill_n(half, span - span / 2, fits ? single(code, is_dc, true) : Step{});
      std::fill_n(&bits_needed[at], span, code.lookup_bits());
    }
  }
  std::fill(table + at, table + (std::size_t{1} << index_bits), Step{});
  return bits_needed;
}

void fill_ac(const JHUFF_TBL& codes, Step* pairs, Step* singles) {
  constexpr unsigned kIndex = Automaton::kPairIndex;
  const LookupBits bits_needed = fill_singles(codes, false, Automaton::kSingleIndex, singles);
  fill_singles(codes, false, kIndex, pairs);
  for (std::uint64_t index = 0; index < 1U << kIndex; ++index) {
    Step& step = pairs[index];
    const unsigned bits = step.bits();
    if (bits == 0 || bits >= kIndex || step.first_advance > kPairReach) continue;
    const std::uint64_t window = index << (64 - kIndex);
    const std::size_t rest = window << bits >> (64 - Automaton::kSingleIndex);
    const Step& second = singles[rest];
    const std::int16_t value = step.value(window);
    if (second.move == 0 || bits + bits_needed[rest] > kIndex ||
        bits + second.bits() > Automaton::kMaxTableBits || !std::in_range<std::int8_t>(value)) {
      continue;
    }
    step.move += second.move;
    step.bias = second.bias - (index >> (kIndex - bits) << second.bits());
    step.first_value = static_cast<std::int8_t>(value);
  }
}

}  // namespace

Automaton::Automaton(const jpeg_decompress_struct& jpeg) : blocks_per_mcu(jpeg.blocks_in_MCU) {
  std::bitset<NUM_HUFF_TBLS> has_dc;
  std::bitset<NUM_HUFF_TBLS> has_ac;
  for (std::size_t block = 0; block < blocks_per_mcu; ++block) {
    const jpeg_component_info& component = *jpeg.cur_comp_info[jpeg.MCU_membership[block]];
    const JHUFF_TBL& dc_table = *jpeg.dc_huff_tbl_ptrs[component.dc_tbl_no];
    const JHUFF_TBL& ac_table = *jpeg.ac_huff_tbl_ptrs[component.ac_tbl_no];
    dc_codes[block] = codebook_of(dc_table);
    ac_codes[block] = codebook_of(ac_table);
    const std::size_t pairs = component.ac_tbl_no * kStepsPerNumber;
    const std::size_t singles = pairs + (1U << kPairIndex);
    const std::size_t dc = (component.dc_tbl_no + 1) * kStepsPerNumber - (1U << kSingleIndex);
    if (!has_dc[component.dc_tbl_no]) fill_singles(dc_table, true, kSingleIndex, &steps[dc]);
    if (!has_ac[component.ac_tbl_no]) fill_ac(ac_table, &steps[pairs], &steps[singles]);
    has_dc[component.dc_tbl_no] = has_ac[component.ac_tbl_no] = true;

    define_states(block, dc, pairs, singles);
  }
}

void Automaton::define_states(std::size_t block, std::size_t dc, std::size_t pairs,
                              std::size_t singles) {
  const std::size_t own = before(block);
  const auto define = [&](std::size_t state, std::size_t from, std::size_t steps_at) {
    table[state] = steps_at;
    wrap[state] = static_cast<std::int64_t>(from - state);
    shift[state] = 64 - (steps_at == pairs ? kPairIndex : kSingleIndex);
    opens[state] = steps_at == dc ? 1 : 0;
  };
  define(own, own, dc);
  for (std::size_t passed = 1; passed < kBlock; ++passed) {
    define(own + passed, own + passed, passed + kPairReach < kBlock ? pairs : singles);
    place[own + passed] = kZigzag[passed - 1];
  }
  const std::size_t previous = before((block + blocks_per_mcu - 1) % blocks_per_mcu);
  for (std::size_t state = previous + kBlock; state < previous + kStatesPerBlock; ++state) {
    define(state, own, dc);
    // A run beyond the block puts its value last, as in libjpeg. So does the end of a block,
    // whose value is zero.
    place[state] = kBlock - 1;
  }
}

Step Automaton::search(std::size_t state, std::uint64_t window) const {
  const bool is_dc = opens[state] != 0;
  const Codebook& book = (is_dc ? dc_codes : ac_codes)[(state + wrap[state]) / kStatesPerBlock];
  const auto top = static_cast<std::int32_t>(window >> (64 - Codebook::kLongestCode));
  unsigned length = 1;
  for (const std::int32_t end : book.ends) length += top >= end ? 1 : 0;
  if (length > Codebook::kLongestCode) return {};
  const auto word = static_cast<unsigned>(window >> (64 - length));
  const Code code{word, length, book.symbols[word + book.offsets[length - 1]]};
  return single(code, is_dc, (window << length >> 63U) != 0);
}

}  // namespace feedline::io::huffman
