#pragma once

#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/pipes/internal/traits.h"

namespace feedline::engine {

/// `kind::Source::names` for a source of `files`.
FileNames names_of(const std::vector<io::FileInfo>& files);

}  // namespace feedline::engine
