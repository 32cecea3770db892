// Parquet as one more format of the file stream. pyarrow decodes, and the engine reads the bytes.

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/file_stream.h"
#include "file_arguments.h"

namespace feedline::python {
namespace {

/// What `_values.parquet.Source` reads from.
struct ParquetBytes {
  nb::object read_at(std::uint64_t offset, std::size_t size) const {
    nb::bytes bytes(nullptr, size);
    auto* data = reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr()));
    {
      const WithoutGil released;
      io::open_file(file)->read_at(offset, {data, size});
    }
    return bytes;
  }

  io::FileInfo file;
};

class ParquetReader final : public io::RecordReader {
 public:
  ParquetReader(io::FileInfo file, Value columns, std::uint64_t limit)
      : file_(std::move(file)), columns_(std::move(columns)), limit_(limit) {}

  void seek(io::RecordPosition position) override { count_ = position.count; }

  std::optional<io::Record> next() override {
    while (taken_ == rows_.size()) {
      Value rows = call_python([&] { return next_rows(); }, WithGil::Thread::kOwn);
      if (rows.is_none()) return std::nullopt;
      rows_ = std::move(rows).take_list();
      taken_ = 0;
    }
    ++count_;
    return io::Record{
        .number = count_, .end = {.count = count_}, .value = std::move(rows_[taken_++])};
  }

  std::string place() const override { return fmt::format("row {}", count_ + 1); }

  Value parse(const io::Record& record) const override {
    if (footprint(record.value) > limit_) throw io::too_large("the row", limit_);
    return record.value;
  }

 private:
  /// A list of rows, or None at the end. Needs the GIL.
  Value next_rows() {
    if (file_.size == io::FileInfo::kUnknownSize) {
      throw DataError("the server does not give the file's size, which Parquet needs");
    }
    try {
      if (!batches_) {
        batches_.emplace(
            package_attribute("_values.parquet", "batches")(ParquetBytes{file_}, columns_, count_));
      }
      return to_value(nb::builtins()["next"](batches_->get(), nb::none()));
    } catch (const nb::python_error& error) {
      if (!error.matches(package_attribute("_errors", "DataError"))) throw;
      const DataError bad(nb::cast<std::string>(nb::str(error.value())));
      throw nb::cast<bool>(error.value().attr("_skippable")) ? bad : bad.unskippable();
    }
  }

  io::FileInfo file_;
  Value columns_;
  std::uint64_t limit_;
  std::optional<Reference> batches_;
  List rows_;
  std::size_t taken_ = 0;
  std::uint64_t count_ = 0;
};

Pipe parquet(const EncodedPaths& paths, const Value& columns, std::uint64_t limit) {
  const auto open = [=](const io::FileInfo& file, std::uint32_t /*place*/) {
    return std::make_unique<ParquetReader>(file, columns, limit);
  };
  return engine::file_stream(io::find_files(strings_of(paths), {"parquet", "parq", "pq"}),
                             {.name = "Parquet", .unit = "row", .open = open, .interpreted = true});
}

const Binding parquet_binding([](nb::module_& module) {
  nb::class_<ParquetBytes>(module, "ParquetBytes")
      .def("size", [](const ParquetBytes& bytes) { return bytes.file.size; })
      .def("read_at", &ParquetBytes::read_at);
  module.def("parquet", parquet, nb::call_guard<InterruptibleSearch>());
});

}  // namespace
}  // namespace feedline::python
