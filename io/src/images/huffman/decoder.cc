#include "images/huffman/decoder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "feedline/io/internal/seek_cache.h"
#include "images/huffman/hook.h"

namespace feedline::io::huffman {
namespace {

bool is_one_baseline_scan(const jpeg_decompress_struct& jpeg) {
  return jpeg.progressive_mode == 0 && jpeg.arith_code == 0 && jpeg.data_precision == 8 &&
         jpeg.comps_in_scan == jpeg.num_components && jpeg.Ss == 0 && jpeg.Se == DCTSIZE2 - 1;
}

std::size_t count_intervals(const jpeg_decompress_struct& jpeg) {
  return (std::size_t{jpeg.MCU_rows_in_scan} * jpeg.MCUs_per_row - 1) / restart_interval(jpeg) + 1;
}

/// The MCUs that `region` touches.
Region in_mcus(const jpeg_decompress_struct& jpeg, const Region& region) {
  const bool interleaved = jpeg.comps_in_scan > 1;
  const int height = DCTSIZE * (interleaved ? jpeg.max_v_samp_factor : 1);
  const int width = DCTSIZE * (interleaved ? jpeg.max_h_samp_factor : 1);
  const int top = region.top / height;
  const int left = region.left / width;
  return {top, left, (region.top + region.height - 1) / height + 1 - top,
          (region.left + region.width - 1) / width + 1 - left};
}

}  // namespace

std::unique_ptr<Decoder> Decoder::open(jpeg_decompress_struct& jpeg, std::string_view file,
                                       const Region& region, SeekCache* cache) {
  if (!is_one_baseline_scan(jpeg)) return nullptr;
  std::optional<Scan> scan = Scan::unstuff(file.substr(file.size() - jpeg.src->bytes_in_buffer));
  if (!scan || scan->interval_ends.size() != count_intervals(jpeg)) return nullptr;
  std::unique_ptr<Decoder> decoder(new Decoder(jpeg, std::move(*scan)));

  const SeekCache::Key key = cache != nullptr ? SeekCache::key_of(file) : SeekCache::Key();
  const std::optional<std::string> known = cache != nullptr ? cache->find(key) : std::nullopt;
  auto table = known ? SeekTable::unpack(*known, jpeg, decoder->scan_) : std::nullopt;
  if (!table) {
    table = SeekTable::survey(jpeg, decoder->automaton_, decoder->scan_);
    if (!table) return nullptr;
    if (cache != nullptr) cache->offer(key, table->packed(jpeg));
  }
  decoder->plan_runs(*table, in_mcus(jpeg, region));
  return decoder;
}

Decoder::Decoder(jpeg_decompress_struct& jpeg, Scan scan)
    : jpeg_(jpeg), scan_(std::move(scan)), automaton_(Automaton<Step>::of(jpeg)) {}

void Decoder::plan_runs(const SeekTable& table, const Region& mcus) {
  const std::size_t interval = restart_interval(jpeg_);
  const std::size_t left = mcus.left / table.stride * table.stride;
  const std::size_t width = mcus.left + mcus.width - left;
  left_ = mcus.left;
  runs_.reserve(mcus.height);
  for (int row = mcus.top; row < mcus.top + mcus.height; ++row) {
    std::size_t first = row * table.columns + left;
    const std::size_t end = first + width;
    for (SeekPoint from = table.at(row, left); first < end; first += runs_.back().count) {
      runs_.push_back({first, std::min(end - first, interval - first % interval), from});
      from = {.position = scan_.interval_ends[first / interval]};
    }
  }
  slot_size_ = width * jpeg_.blocks_in_MCU + 1 + kOvershoot;
  slots_ = Scratch(Step::kWalksAtOnce * slot_size_ * sizeof(Block));
}

void Decoder::harvest_next_runs() noexcept {
  std::array<Harvest, Step::kWalksAtOnce> walks{};
  const std::size_t count = std::min(Step::kWalksAtOnce, runs_.size() - run_);
  for (std::size_t i = 0; i < count; ++i) {
    const McuRun& run = runs_[run_ + i];
    const std::size_t blocks = run.count * jpeg_.blocks_in_MCU;
    std::memset(slot(i) + 1, 0, blocks * sizeof(Block));
    walks[i] = {.state = state_before(0),
                .position = run.from.position,
                .end = scan_.interval_ends.back(),
                .out = slot(i),
                .out_end = slot(i) + 1 + blocks};
  }
  walk(automaton_, scan_, std::span(walks).first(count));
  for (std::size_t i = 0; i < count; ++i) add_up_dc(run_ + i);
}

// It has a pass of its own, since an inverse DCT that reads a block just after a part of it was
// written waits for all work before it.
void Decoder::add_up_dc(std::size_t run) noexcept {
  const std::size_t per_mcu = jpeg_.blocks_in_MCU;
  Block* first = slot(run) + 1;
  for (int c = 0; c < jpeg_.comps_in_scan; ++c) {
    const std::size_t blocks = jpeg_.cur_comp_info[c]->MCU_blocks;
    JCOEF dc = runs_[run].from.dc[c];
    for (std::size_t mcu = 0; mcu < runs_[run].count; ++mcu) {
      for (Block& block : std::span(first + mcu * per_mcu, blocks)) {
        block[0] = dc = static_cast<JCOEF>(dc + block[0]);
      }
    }
    first += blocks;
  }
}

void Decoder::write_row(JSAMPIMAGE planes) noexcept {
  // A lone component's MCU is one block, and libjpeg takes several rows of those at once.
  const std::size_t rows = jpeg_.comps_in_scan > 1 ? 1 : jpeg_.max_v_samp_factor;
  const std::size_t top = jpeg_.output_iMCU_row * rows;
  for (; run_ < runs_.size(); ++run_) {
    const std::size_t row = runs_[run_].first / jpeg_.MCUs_per_row;
    if (row >= top + rows) return;
    if (run_ % Step::kWalksAtOnce == 0) harvest_next_runs();
    if (row >= top) write_run((row - top) * DCTSIZE, planes);
  }
}

void Decoder::write_run(std::size_t top, JSAMPIMAGE planes) noexcept {
  const McuRun& run = runs_[run_];
  const std::size_t first_column = run.first % jpeg_.MCUs_per_row;
  const std::size_t per_mcu = jpeg_.blocks_in_MCU;
  Block* const blocks = slot(run_) + 1;
  std::size_t offset = 0;  // of a block in its MCU
  for (int c = 0; c < jpeg_.comps_in_scan; ++c) {
    jpeg_component_info& component = *jpeg_.cur_comp_info[c];
    const InverseDct inverse_dct = inverse_dct_of(jpeg_, component);
    const std::size_t width = component.MCU_width;
    // A run may start before the region, and a row's last MCU may reach beyond the plane.
    const std::size_t begin = std::max(first_column, left_);
    const std::size_t end =
        std::min<std::size_t>((first_column + run.count) * width, component.width_in_blocks);
    for (std::ptrdiff_t y = 0; y < component.MCU_height; ++y) {
      JSAMPARRAY rows = planes[component.component_index] + top + y * DCTSIZE;
      for (std::size_t x = 0; x < width; ++x, ++offset) {
        std::size_t block = (begin - first_column) * per_mcu + offset;
        for (std::size_t column = begin * width + x; column < end; column += width) {
          inverse_dct(&jpeg_, &component, blocks[block].data(), rows,
                      (column - left_ * width) * DCTSIZE);
          block += per_mcu;
        }
      }
    }
  }
}

}  // namespace feedline::io::huffman
