// Parquet as one more format of the file stream. The engine finds and reads each row group's bytes,
// and pyarrow decodes them.

#include "feedline/io/internal/parquet.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "convert.h"
#include "exit_guard.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/file_stream.h"
#include "file_arguments.h"
#include "record_batches.h"

namespace feedline::python {
namespace {

/// The size of a decoded batch, of one read of a large column, and of a page as most writers cut
/// it.
constexpr std::uint64_t kBatchBytes = std::uint64_t{1} << 20U;
constexpr std::uint64_t kReadBytes = std::uint64_t{256} << 10U;
constexpr std::uint64_t kPageBytes = std::uint64_t{1} << 20U;

using Size = std::uint64_t io::RowGroup::Column::*;

/// The sum of one size over the columns, each of which counts for no more than `most`.
std::uint64_t sum_of(const io::RowGroup& group, Size size, std::uint64_t most = ~std::uint64_t{0}) {
  std::uint64_t sum = 0;
  for (const auto& column : group.columns()) sum += std::min(column.*size, most);
  return sum;
}

/// The most that pyarrow is given in one piece. It must take the GIL for each read of a larger row
/// group, but then keeps only a little of each column.
std::uint64_t small_size(const io::RowGroup& group) {
  return 2 * kBatchBytes + sum_of(group, &io::RowGroup::Column::packed, kReadBytes);
}

/// About what it takes to decode `group`: its bytes, each column's page and dictionary, and a
/// batch.
std::uint64_t working_bytes(const io::RowGroup& group) {
  const std::uint64_t pages = sum_of(group, &io::RowGroup::Column::unpacked, 2 * kPageBytes);
  return std::min(group.size(), small_size(group)) + pages + std::min(pages, kBatchBytes);
}

/// What a source knows of its files. Immutable once it is made.
class ParquetFiles {
 public:
  ParquetFiles(const std::vector<std::string>& paths,
               const std::optional<std::vector<std::string>>& columns, bool typed)
      : files_(io::find_files(paths, {"parquet", "parq", "pq"})),
        indexes_(io::ParquetIndex::open(files_)),
        columns_(columns.value_or(std::vector<std::string>())),
        importer_(typed),
        faults_(files_.size()),
        ends_(files_.size()) {
    call_python([&] {
      nb::list names;
      nb::list shown;
      for (const io::FileInfo& file : files_) names.append(to_str(file.name));
      for (const std::string& path : paths) shown.append(to_str(io::without_secrets(path)));
      decoder_.emplace(package_attribute("_values.parquet", "Decoder")(names, shown, columns));
      for (std::size_t place = 0; place < files_.size(); ++place) admit(place);
    });
    warn_of_faults();
  }

  const std::vector<io::FileInfo>& files() const noexcept { return files_; }

  /// How many rows each row group has, unless the file cannot be read.
  std::optional<std::vector<std::uint64_t>> rows(std::size_t place) const {
    return faults_[place] ? std::nullopt : std::optional(indexes_[place].rows());
  }

  /// A row group, and the numbers of its first row and of the one after its last.
  struct Part {
    std::shared_ptr<io::RowGroup> group;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  /// The part that holds a row. It has no group at the file's end. Throws DataError.
  Part part_at(std::size_t place, std::uint64_t row) const {
    if (faults_[place]) throw DataError(*faults_[place]);
    const std::vector<std::uint64_t>& ends = ends_[place];
    const auto number =
        static_cast<std::size_t>(std::ranges::upper_bound(ends, row) - ends.begin());
    if (number == ends.size()) return {};
    return {std::make_shared<io::RowGroup>(indexes_[place], files_[place], number, columns_),
            number == 0 ? 0 : ends[number - 1], ends[number]};
  }

  /// Says how row groups are read, going by the first in a few of the files.
  void describe_readers(engine::FileFormat& format) const {
    constexpr std::size_t kFilesSeen = 16;
    format.reads_parts_at_once = true;
    for (std::size_t place = 0; place < files_.size(); place += 1 + files_.size() / kFilesSeen) {
      try {
        const Part part = part_at(place, 0);
        if (!part.group) continue;
        format.reader_bytes = std::max<std::size_t>(
            format.reader_bytes, part.group->download_bytes() + working_bytes(*part.group));
        format.reads_parts_at_once &= call_python([&] {
          return nb::cast<bool>(decoder_->get().attr("fits_at_once")(part.group, part.end));
        });
      } catch (const DataError&) {
        // Reading the file reports this.
      }
    }
  }

  /// These need the GIL.
  nb::object batches(std::size_t place, const Part& part, std::uint64_t row) const {
    return decoder_->get().attr("batches")(place, part.group, part.end - part.begin,
                                           row - part.begin);
  }
  RecordBatchPtr import(nb::handle batch) const { return importer_.import(batch); }

 private:
  void admit(std::size_t place) {
    faults_[place] = indexes_[place].damage();
    if (faults_[place]) return;
    std::vector<std::uint64_t>& ends = ends_[place] = indexes_[place].rows();
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    // Writers give a file without rows any schema.
    if (ends.empty() || ends.back() == 0) return;
    const std::string schema = indexes_[place].schema();
    try {
      with_data_errors(
          [&] { decoder_->get().attr("admit")(place, nb::bytes(schema.data(), schema.size())); });
    } catch (const DataError& error) {
      faults_[place] = error;
    }
  }

  void warn_of_faults() const {
    const auto is_set = &std::optional<DataError>::has_value;
    const auto first = std::ranges::find_if(faults_, is_set);
    if (first == faults_.end()) return;
    const std::string& name = files_[static_cast<std::size_t>(first - faults_.begin())].name;
    warn(fmt::format(
        "{}. So {} of the {} files cannot be read, and the pipe has no length. An epoch will fail "
        "when it comes to this.",
        (*first)->at(name).what(), std::ranges::count_if(faults_, is_set), files_.size()));
  }

  std::vector<io::FileInfo> files_;
  std::vector<io::ParquetIndex> indexes_;
  std::vector<std::string> columns_;
  BatchImporter importer_;
  std::optional<Reference> decoder_;
  std::vector<std::optional<DataError>> faults_;
  std::vector<std::vector<std::uint64_t>> ends_;  // of each file's row groups
};

class ParquetReader final : public io::RecordReader {
 public:
  ParquetReader(std::shared_ptr<const ParquetFiles> files, std::size_t place, std::uint64_t limit)
      : files_(std::move(files)), place_(place), limit_(limit) {}

  void seek(io::RecordPosition position) override {
    count_ = position.count;
    try {
      part_ = files_->part_at(place_, count_);
      if (part_.group) part_.group->fetch_ahead();
    } catch (const DataError&) {
      // `next` meets it again, and may throw.
      part_ = {};
    }
  }

  std::optional<io::Record> next() override {
    if (!has_row()) return std::nullopt;
    io::Record record{.number = ++count_};
    try {
      record.value = batch_->row(taken_++);
      record.end.count = count_;
    } catch (const DataError&) {
      record.error = std::current_exception();
    }
    return record;
  }

  void next_rows(RowRun& rows, std::size_t most, std::size_t bytes) override {
    if (!has_row()) return;
    rows = RowRun(batch_, taken_, {.rows = most, .bytes = bytes, .row_bytes = limit_});
    taken_ += rows.size();
    count_ += rows.size();
  }

  std::string place() const override { return fmt::format("row {}", count_ + 1); }

  Value parse(const io::Record& record) const override {
    if (footprint(record.value) > limit_) throw io::too_large("the row", limit_);
    return record.value;
  }

 private:
  bool has_row() {
    while (!batch_ || taken_ == batch_->size()) {
      batch_.reset();
      if (!part_.group) part_ = files_->part_at(place_, count_);
      if (!part_.group) return false;
      decode();
    }
    return true;
  }

  void decode() {
    const ExitGuard guard;
    try {
      call_python([&] { with_data_errors([&] { take_batch(); }); });
    } catch (const ForeignError&) {
      // An interrupted read has come through Python, and must not pass for the user's error.
      io::check_interrupt();
      throw;
    }
    if (!batches_) part_ = {};
  }

  /// Needs the GIL.
  void take_batch() {
    if (!batches_) batches_.emplace(files_->batches(place_, part_, count_));
    const nb::object batch = nb::builtins()["next"](batches_->get(), nb::none());
    if (batch.is_none() || nb::len(batch) > part_.end - count_) {
      throw DataError(
          fmt::format("the row group does not have the {} rows that the footer gives it",
                      part_.end - part_.begin));
    }
    batch_ = files_->import(batch);
    taken_ = 0;
    if (count_ + batch_->size() == part_.end) batches_.reset();
  }

  std::shared_ptr<const ParquetFiles> files_;
  std::size_t place_;
  std::uint64_t limit_;
  std::uint64_t count_ = 0;
  /// These are set until the last batch of a row group has been decoded.
  ParquetFiles::Part part_;
  std::optional<Reference> batches_;
  RecordBatchPtr batch_;
  std::size_t taken_ = 0;
};

Pipe parquet(const EncodedPaths& paths, const std::optional<std::vector<std::string>>& columns,
             std::uint64_t limit, bool typed) {
  const auto files = std::make_shared<const ParquetFiles>(strings_of(paths), columns, typed);
  const auto open = [=](const io::FileInfo& /*file*/, std::uint32_t place) {
    return std::make_unique<ParquetReader>(files, place, limit);
  };
  engine::FileFormat format{.name = "Parquet", .unit = "row", .open = open};
  files->describe_readers(format);
  for (std::size_t place = 0; place < files->files().size(); ++place) {
    format.parts.push_back(files->rows(place));
  }
  return engine::file_stream(files->files(), std::move(format));
}

/// The memory is the pool's, since a new `bytes` of this size would be fresh pages each time.
nb::object read_bytes(io::RowGroup& group, std::uint64_t offset, std::size_t size) {
  auto bytes = std::make_unique<Buffer>(Buffer::allocate(size));
  {
    const WithoutGil released;
    group.read_at(offset, bytes->span());
  }
  const nb::capsule owner(bytes.get(),
                          [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::ndarray<nb::memview, std::uint8_t>(bytes.release()->data(), {size}, owner).cast();
}

const Binding parquet_binding([](nb::module_& module) {
  using io::RowGroup;
  nb::class_<RowGroup>(module, "ParquetRowGroup")
      .def_ro_static("BATCH_BYTES", &kBatchBytes)
      .def_ro_static("READ_BYTES", &kReadBytes)
      .def("size", &RowGroup::size)
      .def("is_small", [](const RowGroup& group) { return group.size() <= small_size(group); })
      .def("unpacked_size",
           [](const RowGroup& group) { return sum_of(group, &RowGroup::Column::unpacked); })
      .def("working_size", working_bytes)
      .def("footer",
           [](const RowGroup& group) {
             return nb::bytes(group.footer().data(), group.footer().size());
           })
      .def("read_at", read_bytes);
  module.def("parquet", parquet, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::call_guard<InterruptibleSearch>());
});

}  // namespace
}  // namespace feedline::python
