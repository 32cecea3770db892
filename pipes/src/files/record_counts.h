// Bytes are a poor measure of a small corpus: a few digits more in each record, or the overhead of
// a compressor, make lanes unequal. There it costs little to count the records instead.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "files/file_units.h"

namespace feedline::engine {

/// Whether they are several local files of lines, and together small. `unpacked` is as for
/// `FileUnits::of_files`.
bool are_worth_counting(const std::vector<io::FileInfo>& files, const FileFormat& format,
                        const std::vector<std::optional<std::uint64_t>>& unpacked);

/// `units`, which are whole files, with weights in proportion to their records. They stay as they
/// are if the files turn out to be large. Throws DataError if a file has changed or cannot be read.
FileUnits weighed_by_records(FileUnits units, const std::vector<io::FileInfo>& files,
                             const FileFormat& format);

}  // namespace feedline::engine
