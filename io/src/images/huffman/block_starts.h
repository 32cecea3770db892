#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "images/huffman/scan.h"
#include "images/libjpeg.h"

namespace feedline::io::huffman {

/// Finds the bit position of every block in the scan. There must be just enough restart intervals
/// for `starts.size()` blocks, at `interval` each. Returns false unless each holds exactly its
/// blocks, made of valid codes.
bool find_block_starts(const jpeg_decompress_struct& jpeg, const Scan& scan, std::size_t interval,
                       std::span<std::uint32_t> starts);

}  // namespace feedline::io::huffman
