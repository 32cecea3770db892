#include "images/huffman/seek_table.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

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

/// How many MCUs apart packed points are. A crop is decoded from the point to its left, so five in
/// a row waste a tenth of the width, whatever that is.
std::size_t packed_stride(const jpeg_decompress_struct& jpeg) {
  constexpr std::size_t kPerRow = 5;
  constexpr std::size_t kFewestBlocks = 24;
  return std::max((jpeg.MCUs_per_row + kPerRow - 1) / kPerRow, kFewestBlocks / jpeg.blocks_in_MCU);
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

// A position is stored as its distance from the point before, and a DC as its difference from the
// point above.
std::string SeekTable::packed(const jpeg_decompress_struct& jpeg) const {
  const std::size_t step = packed_stride(jpeg);
  std::string bytes;
  std::uint32_t position = 0;
  for (std::size_t row = 0; row < jpeg.MCU_rows_in_scan; ++row) {
    for (std::size_t column = 0; column < columns; column += step) {
      const SeekPoint& point = at(row, column);
      const SeekPoint above = row > 0 ? at(row - 1, column) : SeekPoint();
      protozero::add_varint_to_buffer(&bytes, point.position - position);
      position = point.position;
      for (int c = 0; c < jpeg.comps_in_scan; ++c) {
        protozero::add_varint_to_buffer(&bytes,
                                        protozero::encode_zigzag32(point.dc[c] - above.dc[c]));
      }
    }
  }
  return bytes;
}

std::optional<SeekTable> SeekTable::unpack(std::string_view bytes,
                                           const jpeg_decompress_struct& jpeg, const Scan& scan) {
  SeekTable table{.columns = jpeg.MCUs_per_row, .stride = packed_stride(jpeg), .points = {}};
  const std::size_t per_row = table.per_row();
  table.points.resize(jpeg.MCU_rows_in_scan * per_row);
  const char* next = bytes.data();
  const char* const end = next + bytes.size();
  const auto number = [&] {
    return static_cast<std::uint32_t>(protozero::decode_varint(&next, end));
  };
  try {
    std::uint32_t position = 0;
    for (std::size_t i = 0; i < table.points.size(); ++i) {
      SeekPoint& point = table.points[i];
      if (i >= per_row) point = table.points[i - per_row];
      point.position = position += number();
      if (position >= scan.interval_ends.back()) return std::nullopt;
      for (int c = 0; c < jpeg.comps_in_scan; ++c) {
        const auto change = static_cast<JCOEF>(protozero::decode_zigzag32(number()));
        point.dc[c] = static_cast<JCOEF>(point.dc[c] + change);
      }
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  if (next != end) return std::nullopt;
  return table;
}

}  // namespace feedline::io::huffman
