#include "record_batches.h"

#include <utility>

#include "convert.h"

namespace feedline::python {
namespace {

/// Calls a function of `_values.arrow` that turns cells into Python objects.
template <class... Arguments>
Value converted(PackageAttribute& function, const Arguments&... arguments) {
  return with_data_errors([&] { return to_value(function.get()(arguments...)); });
}

/// A column whose cells pyarrow makes, one at a time.
class PythonColumn final : public ColumnArray {
 public:
  PythonColumn(nb::handle array, nb::handle name, ColumnArrayPtr stored)
      : array_(array), name_(name), stored_(std::move(stored)) {}

  Value at(std::size_t row) const override {
    static PackageAttribute cell("_values.arrow", "cell");
    return call_python([&] { return converted(cell, array_.get(), name_.get(), row); });
  }

  std::size_t measure(std::size_t row) const override {
    return kBoxedFootprint + (stored_ ? stored_->measure(row) : 0);
  }

  bool interpreted() const override { return true; }

  std::uint64_t hash(std::size_t row) const override {
    return stored_ ? stored_->hash(row) : ColumnArray::hash(row);
  }

 private:
  Reference array_;
  Reference name_;
  ColumnArrayPtr stored_;
};

template <class T>
T& contents_of(nb::handle capsule, const char* name) {
  void* contents = PyCapsule_GetPointer(capsule.ptr(), name);
  if (contents == nullptr) throw nb::python_error();
  return *static_cast<T*>(contents);
}

}  // namespace

RecordBatchPtr BatchImporter::import(nb::handle batch, RecordBatch::Check check) const {
  const auto foreign = [&](std::size_t index, ColumnArrayPtr stored) -> ColumnArrayPtr {
    static PackageAttribute cells("_values.arrow", "cells");
    static PackageAttribute validate("_values.arrow", "validate");
    const nb::object array = batch.attr("column")(index);
    const nb::object name = batch.attr("field")(index).attr("name");
    if (conversion_ == Conversion::kAtImport) {
      return listed_column(converted(cells, array, name).take_list());
    }
    // Without `stored`, nothing checks a cell before pyarrow reads it.
    if (!stored) converted(validate, array, name);
    return std::make_unique<PythonColumn>(array, name, std::move(stored));
  };
  const nb::object capsules = batch.attr("__arrow_c_array__")();
  return importer_.import(contents_of<ArrowSchema>(capsules[0], "arrow_schema"),
                          contents_of<ArrowArray>(capsules[1], "arrow_array"), foreign,
                          std::move(check));
}

}  // namespace feedline::python
