// Record batches from any library that speaks Arrow's C data interface.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <vector>

#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/arrow_abi.h"

namespace feedline::io {

/// Imports one source's batches, without a copy. Thread-safe.
///
/// Numbers, strings, bytes, lists, structs, maps and dictionaries become what pyarrow's `to_pylist`
/// gives. With `typed`, a number that would collate to another type is a tensor without dimensions,
/// a list of numbers is a tensor, and a null float is NaN. Any other null number gives one warning.
class ArrowImporter {
 public:
  /// Makes column `index`, whose type holds one that Value lacks, such as a timestamp. `stored`
  /// gives the integers or bytes that such values are stored as. It is null for unions and the
  /// like.
  using Foreign = std::function<ColumnArrayPtr(std::size_t index, ColumnArrayPtr stored)>;

  explicit ArrowImporter(bool typed) : typed_(typed) {}

  /// Takes over `array`, a struct of columns whose buffers are as long as its lengths and its last
  /// offsets say. Without `foreign`, every column is left as it is stored. Throws DataError.
  RecordBatchPtr import(const ArrowSchema& schema, ArrowArray& array, const Foreign& foreign = {},
                        RecordBatch::Check check = {}) const;

  /// Takes over `stream`, and reads all of it.
  std::vector<RecordBatchPtr> import(ArrowArrayStream& stream) const;

 private:
  bool typed_;
  mutable std::atomic<bool> warned_{false};
};

}  // namespace feedline::io
