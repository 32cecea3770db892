#include "images/huffman/seek_table.h"

#include <algorithm>
#include <span>

#include "images/huffman/block_starts.h"

namespace feedline::io::huffman {
namespace {

/// Sets a component's DC in each of `points`, which are those of one restart interval.
void add_up_dc(const Automaton<Step>& automaton, const Scan& scan, const std::uint32_t* starts,
               std::size_t component, std::size_t first_block, std::size_t blocks,
               std::span<SeekPoint> points) {
  const std::size_t state = state_before(first_block);
  const Step* table = automaton.table[state];
  unsigned dc = 0;
  for (SeekPoint& point : points) {
    point.dc[component] = static_cast<JCOEF>(dc);
    for (std::size_t block = first_block; block < first_block + blocks; ++block) {
      const std::uint64_t window = peek(scan.data(), starts[block]);
      const Step& step = table[window >> (64 - Step::kSingleIndex)];
      dc += step.move != 0 ? step.value(window) : automaton.search(state, window).value(window);
    }
    starts += automaton.blocks_per_mcu;
  }
}

}  // namespace

std::optional<SeekTable> SeekTable::survey(const jpeg_decompress_struct& jpeg,
                                           const Automaton<Step>& automaton, const Scan& scan) {
  const std::size_t mcus = std::size_t{jpeg.MCU_rows_in_scan} * jpeg.MCUs_per_row;
  const std::size_t per_mcu = automaton.blocks_per_mcu;
  const std::size_t interval = restart_interval(jpeg);
  // A block takes two bits or more, so a header cannot claim memory that its data does not justify.
  if (mcus * per_mcu > scan.interval_ends.back() / 2) return std::nullopt;
  const Scratch starts(mcus * per_mcu * sizeof(std::uint32_t));
  auto* start = starts.as<std::uint32_t>();
  if (!find_block_starts(jpeg, scan, interval * per_mcu, {start, mcus * per_mcu})) {
    return std::nullopt;
  }

  SeekTable table{
      .columns = jpeg.MCUs_per_row, .stride = 1, .points = std::vector<SeekPoint>(mcus)};
  for (std::size_t mcu = 0; mcu < mcus; ++mcu) table.points[mcu].position = start[mcu * per_mcu];
  for (std::size_t first = 0; first < mcus; first += interval) {
    const auto points = std::span(table.points).subspan(first, std::min(interval, mcus - first));
    for (std::size_t c = 0, block = 0; block < per_mcu; ++c) {
      const std::size_t blocks = jpeg.cur_comp_info[c]->MCU_blocks;
      add_up_dc(automaton, scan, start + first * per_mcu, c, block, blocks, points);
      block += blocks;
    }
  }
  return table;
}

SeekTable SeekTable::thinned(std::size_t step) const {
  SeekTable thin{.columns = columns, .stride = stride * step, .points = {}};
  const std::size_t rows = points.size() / per_row();
  thin.points.reserve(rows * thin.per_row());
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; column += thin.stride) {
      thin.points.push_back(at(row, column));
    }
  }
  return thin;
}

bool SeekTable::fits(const jpeg_decompress_struct& jpeg, const Scan& scan) const {
  return columns == jpeg.MCUs_per_row && points.size() == jpeg.MCU_rows_in_scan * per_row() &&
         points.back().position < scan.interval_ends.back();
}

}  // namespace feedline::io::huffman
