#pragma once

#include <optional>
#include <span>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::engine {

/// The .idx beside each file that ends in .bin, or the reverse, if it is there. Throws DataError
/// for a file that ends otherwise.
std::vector<std::optional<io::FileInfo>> other_halves(std::span<const io::FileInfo> halves);

}  // namespace feedline::engine
