#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "convert.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/arrow.h"
#include "interpreter.h"

namespace feedline::python {

/// Runs `call`, and turns a DataError that Python raises into the engine's. Needs the GIL.
template <class F>
auto with_data_errors(const F& call) {
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (!error.matches(package_attribute("_errors", "DataError"))) throw;
    const DataError bad{std::string(to_value(nb::str(error.value())).as_str())};
    throw nb::cast<bool>(error.value().attr("_skippable")) ? bad : bad.unskippable();
  }
}

/// Turns one source's `pyarrow.RecordBatch` objects into the engine's. Everything needs the GIL.
class BatchImporter {
 public:
  /// When pyarrow makes the values that only it can, such as timestamps and decimals.
  enum class Conversion : unsigned char {
    kAtImport,  ///< so rows need no GIL
    kOnDemand,  ///< for batches that stay, of which a few rows are read at a time
  };

  explicit BatchImporter(bool typed, Conversion conversion = Conversion::kAtImport)
      : importer_(typed), conversion_(conversion) {}

  /// Throws DataError.
  RecordBatchPtr import(nb::handle batch, RecordBatch::Check check = {}) const;

 private:
  io::ArrowImporter importer_;
  Conversion conversion_;
};

}  // namespace feedline::python
