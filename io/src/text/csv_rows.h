#pragma once

#include <cstddef>
#include <string>

#include "feedline/io/internal/formats.h"
#include "text/csv_syntax.h"

namespace feedline::io {

/// What the start of a file says about its rows.
struct CsvHeader {
  CsvSyntax syntax{};
  /// As in `CsvLayout`.
  std::size_t columns_used = 0;
  /// The row of names. Empty if the file has none.
  std::string text{};
};

/// Turns a row into a dict. Throws DataError if the header is bad, or lacks a column of `dtypes`.
RecordParser csv_parser(const CsvHeader& header, const CsvOptions& options);

}  // namespace feedline::io
