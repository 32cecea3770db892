#pragma once

#include "feedline/pipes/pipe.h"

/// From Arrow's C stream interface, which Arrow C++, nanoarrow, DuckDB and others export.
extern "C" struct ArrowArrayStream;

namespace feedline {

struct TableOptions {
  /// Whether numbers collate to their column's type, and a list of numbers is a tensor.
  bool typed = false;
};

/// Each row of `stream` as a dict, indexed. It reads the whole stream and releases it. The batches
/// are not copied and must not change. They are released once the pipe and its rows are gone, on
/// any thread. Dates, times and durations are their integers, and decimals their bytes.
/// Throws DataError.
Pipe table(ArrowArrayStream* stream, const TableOptions& options = {});

}  // namespace feedline
