#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "feedline/io/internal/formats.h"
#include "index/text_extents.h"

namespace feedline::io {

/// What a scan learns about a file, beside its records.
struct TextFacts {
  /// As in `TextReader` and `BufferedInput`.
  std::string layout{};
  std::string encoding{};
  /// Damage that ended the scan, if `problem` is not empty.
  std::string problem{};
  std::string place{};
};

/// Gives `add` the extents of the records that the format's reader finds in a plain, local file, in
/// order. Pieces of `piece_size` bytes are read in parallel, which never changes the result.
///
/// Throws DataError where that is no damage of the file, as when it cannot be read.
TextFacts scan_text(const FileInfo& file, const TextFormat& format, std::uint64_t piece_size,
                    const std::function<void(const TextExtent&)>& add);

}  // namespace feedline::io
