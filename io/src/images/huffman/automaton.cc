#include "images/huffman/automaton.h"

#include <algorithm>
#include <bit>
#include <memory>

namespace feedline::io::huffman {
namespace {

constexpr std::size_t kBlock = DCTSIZE2;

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

}  // namespace

template <class Entry>
const Automaton<Entry>& Automaton<Entry>::of(const jpeg_decompress_struct& jpeg) {
  thread_local const auto own = std::make_unique_for_overwrite<Automaton>();
  own->set_up(jpeg);
  return *own;
}

template <class Entry>
void Automaton<Entry>::set_up(const jpeg_decompress_struct& jpeg) {
  blocks_per_mcu = jpeg.blocks_in_MCU;
  for (std::size_t block = 0; block < blocks_per_mcu; ++block) {
    const jpeg_component_info& component = *jpeg.cur_comp_info[jpeg.MCU_membership[block]];
    Tables& dc = tables_[component.dc_tbl_no];
    Tables& ac = tables_[component.ac_tbl_no];
    if (dc.dc_codes.assign(*jpeg.dc_huff_tbl_ptrs[component.dc_tbl_no], true)) {
      Entry::fill_singles(dc.dc_codes, dc.dc.data());
    }
    if (ac.ac_codes.assign(*jpeg.ac_huff_tbl_ptrs[component.ac_tbl_no], false)) {
      Entry::fill_singles(ac.ac_codes, ac.singles.data());
      Entry::fill_several(ac.ac_codes, ac.several.data());
    }
    define_states(block, dc, ac);
  }
}

template <class Entry>
void Automaton<Entry>::define_states(std::size_t block, const Tables& dc, const Tables& ac) {
  codes_[block] = {&ac.ac_codes, &dc.dc_codes};
  const std::size_t own = state_before(block);
  const auto define = [&](std::size_t begin, std::size_t end, const auto& entries) {
    std::fill(&table[begin], table.data() + end, entries.data());
    std::fill(&shift[begin], shift.data() + end, 65 - std::bit_width(entries.size()));
    std::fill(&opens[begin], opens.data() + end,
              entries.data() == dc.dc.data() ? sizeof(typename Entry::Output) : 0);
  };
  define(own, own + 1, dc.dc);
  define(own + 1, own + kBlock - Entry::kReach, ac.several);
  define(own + kBlock - Entry::kReach, own + kBlock, ac.singles);
  std::fill_n(&wrap[own], kBlock, 0);
  std::copy(kZigzag.begin(), kZigzag.end(), &place[own + 1]);
  place[own] = 0;

  const std::size_t ended = state_before((block + blocks_per_mcu - 1) % blocks_per_mcu) + kBlock;
  define(ended, ended + kBlock, dc.dc);
  for (std::size_t state = ended; state < ended + kBlock; ++state) {
    wrap[state] = static_cast<std::int64_t>(own - state);
  }
  // A run beyond the block puts its value last, as in libjpeg. So does the end of a block, whose
  // value is zero.
  std::fill_n(&place[ended], kBlock, kBlock - 1);
}

template <class Entry>
Entry Automaton<Entry>::search(std::size_t state, std::uint64_t window) const {
  const Codebook& codes =
      *codes_[(state + wrap[state]) / kStatesPerBlock][opens[state] != 0 ? 1 : 0];
  const std::optional<Code> code = codes.search(window);
  return code ? Entry::of(*code, window) : Entry{};
}

template struct Automaton<Hop>;
template struct Automaton<Step>;

}  // namespace feedline::io::huffman
