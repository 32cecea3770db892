#pragma once

#include <cstddef>
#include <string_view>

#include "feedline/io/internal/formats.h"
#include "text/csv_syntax.h"

namespace feedline::io {

struct CsvLayout {
  CsvSyntax syntax;
  /// Where the header starts, after any titles.
  std::size_t header_offset = 0;
  /// The columns up to the last in which a row of the text has a value.
  std::size_t columns_used = 0;
};

/// Works out what `options` leave open from `text`, the start of a file after its `skip_lines`.
/// `whole` says that no more follows, and `usual_delimiter` is the one that the file's name
/// suggests. Where two readings are plausible, it throws a DataError that names the option to
/// settle it.
CsvLayout detect_csv_layout(std::string_view text, bool whole, const CsvOptions& options,
                            char usual_delimiter);

}  // namespace feedline::io
