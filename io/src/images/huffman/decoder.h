#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "feedline/io/internal/image.h"
#include "feedline/io/internal/scratch.h"
#include "images/huffman/seek_table.h"
#include "images/huffman/walk.h"
#include "images/libjpeg.h"

/// A faster entropy decoder for baseline JPEGs. It only finds coefficients: libjpeg-turbo still
/// parses the file and runs the inverse DCT, so the pixels are its own.
///
/// A survey finds where every block starts, and thereby checks the whole scan. A harvest then
/// decodes the blocks of the crop alone. Both run several walks at once (walk.h) on the tables of
/// automaton.h. A file whose seek points are in the cache needs no survey.
namespace feedline::io::huffman {

class Decoder {
 public:
  /// `jpeg` must have started decompressing `file`, have read no row, and outlive the decoder.
  /// `region` is the pixels that matter, and `cache` may be null. Gives null unless the file is one
  /// baseline scan with no irregularity. The thread must be done with it before it opens another.
  static std::unique_ptr<Decoder> open(jpeg_decompress_struct& jpeg, std::string_view file,
                                       const Region& region, SeekCache* cache);

  /// Writes the region's part of the row of MCUs that libjpeg is at, as one plane for each
  /// component. The planes start at the region's first MCU. Rows must come in their order.
  void write_row(JSAMPIMAGE planes) noexcept;

 private:
  /// MCUs that follow each other in a row, with no restart between them.
  struct McuRun {
    std::size_t first;
    std::size_t count;
    SeekPoint from;
  };

  Decoder(jpeg_decompress_struct& jpeg, Scan scan);

  Block* slot(std::size_t run) const {
    return slots_.as<Block>() + run % Step::kWalksAtOnce * slot_size_;
  }
  void plan_runs(const SeekTable& table, const Region& mcus);
  void harvest_next_runs() noexcept;
  void add_up_dc(std::size_t run) noexcept;
  void write_run(std::size_t top, JSAMPIMAGE planes) noexcept;

  jpeg_decompress_struct& jpeg_;
  Scan scan_;
  const Automaton<Step>& automaton_;
  Scratch slots_;              ///< the blocks of the runs that are harvested at once
  std::size_t slot_size_ = 0;  ///< blocks in the longest run, and the spare ones that a walk needs
  std::vector<McuRun> runs_;
  std::size_t run_ = 0;   ///< the first that is not handed out yet
  std::size_t left_ = 0;  ///< the region's first column of MCUs
};

}  // namespace feedline::io::huffman
