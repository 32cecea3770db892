#pragma once

#include "feedline/pipes/internal/cursor.h"
#include "files/file_party.h"

namespace feedline::engine {

/// A cursor over the lane's share of the files.
CursorPtr open_files(const Context& context, const FileSet& set);

}  // namespace feedline::engine
