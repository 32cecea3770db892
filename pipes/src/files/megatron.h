#pragma once

#include <optional>

#include "feedline/io/internal/file.h"

namespace feedline::engine {

/// The .idx beside a file that ends in .bin, or the reverse, if it is there.
std::optional<io::FileInfo> other_half(const io::FileInfo& half);

}  // namespace feedline::engine
