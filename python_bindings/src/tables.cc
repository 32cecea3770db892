// `Arrow` and `Table`. pyarrow maps the record batches, and the engine reads their rows.

#include <fcntl.h>
#include <nanobind/stl/string.h>

#include <bit>
#include <cstdint>
#include <memory>

#include "bindings.h"
#include "convert.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/machine_file.h"
#include "feedline/io/internal/mapped_files.h"
#include "feedline/pipes/internal/table_source.h"
#include "file_arguments.h"
#include "record_batches.h"

namespace feedline::python {
namespace {

using engine::RecordBatches;

void under_gil(const std::function<void()>& calls) {
  const WithGil gil;
  calls();
}

RecordBatches import_all(const BatchImporter& importer, nb::handle batches,
                         const RecordBatch::Check& check = {}) {
  RecordBatches imported;
  for (const nb::handle batch : batches) imported.push_back(importer.import(batch, check));
  return imported;
}

/// Lets a map's batches share its guard, and drop it without the GIL.
struct SharedGuard {
  SharedGuard(std::uintptr_t address, std::size_t size)
      : guard(std::make_shared<io::MapGuard>(std::bit_cast<void*>(address), size)) {}

  std::shared_ptr<const io::MapGuard> guard;
};

RecordBatch::Check check_of(const SharedGuard& shared, const io::FileInfo& file) {
  return [guard = shared.guard, name = std::make_shared<const std::string>(file.name)] {
    if (!guard->is_lost()) return;
    throw DataError(
        "the file has changed since the pipe was built, or its storage has failed: a part of it "
        "went away while it was read",
        *name);
  };
}

/// Hands all of a remote file to `write`, piece by piece.
void download(const io::FileInfo& file, nb::handle write) {
  const InterruptibleSearch searching;
  const io::StreamPtr stream = io::open_stream(file);
  const Buffer piece = Buffer::allocate(std::size_t{4} << 20U);
  while (const std::size_t size = io::read_fully(*stream, piece.span())) {
    call_python([&] { write(nb::bytes(piece.data(), size)); });
  }
}

/// `reader` is a `_values.arrow_files.ArrowFiles`.
Pipe make_arrow(const EncodedPaths& paths, nb::handle reader, bool typed) {
  std::vector<io::FileInfo> files = [&] {
    const InterruptibleSearch searching;
    return engine::find_arrow_files(strings_of(paths));
  }();
  const BatchImporter importer(typed, BatchImporter::Conversion::kOnDemand);
  const nb::object read = reader.attr("opener")();
  std::vector<RecordBatches> batches;
  for (const io::FileInfo& file : files) {
    const nb::object source =
        io::is_url(file.path) ? nb::cpp_function([&](nb::handle write) { download(file, write); })
                              : nb::bytes(file.path.data(), file.path.size());
    try {
      batches.push_back(with_data_errors([&] {
        const nb::object found = read(to_str(file.name), source);
        return import_all(importer, found[1], check_of(nb::cast<SharedGuard>(found[0]), file));
      }));
    } catch (const DataError& error) {
      throw error.at(file.name);
    }
  }
  const InterruptibleSearch searching;
  return engine::arrow_rows(std::move(files), std::move(batches), under_gil);
}

/// `data` is a `_values.frames.TableData`, which keeps the fingerprint for the workers.
Pipe make_table(nb::handle data, bool typed) {
  RecordBatches batches = import_all(BatchImporter(typed, BatchImporter::Conversion::kOnDemand),
                                     data.attr("batches")());
  if (data.attr("fingerprint").is_none()) {
    data.attr("fingerprint") = [&] {
      const InterruptibleSearch searching;
      return engine::table_fingerprint(batches);
    }();
  }
  return engine::table_rows(std::move(batches), nb::cast<std::string>(data.attr("fingerprint")),
                            under_gil);
}

const Binding tables_binding([](nb::module_& module) {
  nb::class_<SharedGuard>(module, "MapGuard").def(nb::init<std::uintptr_t, std::size_t>());
  nb::class_<io::MachineFile>(module, "MachineFile")
      .def("__init__",
           [](io::MachineFile* self, const std::string& label, const std::string& key, int own,
              nb::handle suits) {
             new (self) io::MachineFile(
                 label, key, [&] { return io::Descriptor(fcntl(own, F_DUPFD_CLOEXEC, 0)); },
                 [&](int other) { return nb::cast<bool>(suits(other)); });
           })
      .def_prop_ro("descriptor", &io::MachineFile::descriptor);
  module.def("arrow", make_arrow);
  module.def("table", make_table);
});

}  // namespace
}  // namespace feedline::python
