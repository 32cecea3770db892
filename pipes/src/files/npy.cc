#include "feedline/io/internal/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "feedline/io/internal/mapped_files.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/records.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/gathering.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"
#include "operators/collating/collation.h"

namespace feedline {
namespace {

using namespace engine;

/// The spec of every row, if all are tensors of one spec that lie in their files as in memory.
std::optional<TensorSpec> plain_row_spec(const std::vector<io::NpyHeader>& headers) {
  std::optional<TensorSpec> common;
  for (const io::NpyHeader& header : headers) {
    const Shape& shape = header.spec.shape;
    const TensorSpec row{header.spec.dtype, {shape.begin() + 1, shape.end()}};
    const bool is_plain = !header.string_length && !header.big_endian && !header.fortran_order;
    if (!is_plain || row != common.value_or(row)) return std::nullopt;
    common = row;
  }
  return common;
}

class NpyRows final : public IndexedSource, public Describing, public Gathering {
 public:
  NpyRows(const std::vector<io::FileInfo>& files, const std::vector<std::uint64_t>& counts,
          std::vector<io::NpyHeader> headers, std::uint64_t limit)
      : IndexedSource({.name = "Npy",
                       .relation = Relation::kSource,
                       .signature = "Npy",
                       .data = fingerprint(files),
                       .kind = reading(files)},
                      counts),
        files_(files),
        headers_(std::move(headers)),
        limit_(limit),
        row_(plain_row_spec(headers_)),
        ends_(counts.size()) {
    std::inclusive_scan(counts.begin(), counts.end(), ends_.begin());
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("{}, row {}", files_.at(origin.file).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    const io::MappedFiles::Use maps(maps_);
    const auto open = [&](std::uint32_t file) { return maps.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      const Origin& origin = samples[i].origin;
      if (!row_) return io::read_npy_row(file, headers_[origin.file], origin.record, limit_);
      Tensor row = Tensor::empty(row_->dtype, row_->shape);
      const std::span<std::byte> out = row.storage().span();
      file.visit(headers_[origin.file].data_offset + origin.record * out.size(), out.size(),
                 [&out](const std::byte* bytes) { std::copy_n(bytes, out.size(), out.data()); });
      return Value(std::move(row));
    });
  }

  bool can_gather() const override { return row_ && !traits().fetches(); }

  std::optional<Value> gather(std::span<const Ref> refs, const Collation& collation,
                              std::size_t room) const override {
    const std::size_t size = row_->nbytes();
    if (size > room / refs.size() || collation.pad_values != nullptr) return std::nullopt;
    Shape shape = row_->shape;
    shape.insert(shape.begin(), std::ssize(refs));
    Tensor batch = Tensor::empty(row_->dtype, std::move(shape), collation.allocator);

    std::vector<std::vector<io::MappedFiles::Read>> reads(files_.size());
    if (files_.size() == 1) reads[0].reserve(refs.size());
    std::byte* out = batch.storage().data();
    for (const Ref& ref : refs) {
      const auto file =
          static_cast<std::size_t>(std::ranges::upper_bound(ends_, ref.index) - ends_.begin());
      const std::uint64_t row = ref.index - (file == 0 ? 0 : ends_[file - 1]);
      reads[file].push_back({headers_[file].data_offset + row * size, out});
      out += size;
    }
    const io::MappedFiles::Use maps(maps_);
    io::call_overlapped(reads.size(), [&](std::size_t file) {
      if (!reads[file].empty()) maps.gather(file, reads[file], size);
    });
    return batch;
  }

 private:
  std::vector<io::FileInfo> files_;
  io::MappedFiles maps_{files_};
  std::vector<io::NpyHeader> headers_;
  std::uint64_t limit_;
  std::optional<TensorSpec> row_;
  std::vector<std::uint64_t> ends_;  // how many rows each file and those before it have
};

std::uint64_t count_rows(const io::NpyHeader& header, std::uint64_t limit) {
  const TensorSpec& array = header.spec;
  if (array.shape.empty()) throw DataError("the array is a single value, so it has no rows");
  const auto rows = static_cast<std::uint64_t>(array.shape.front());
  const std::uint64_t bytes = array.nbytes() * header.string_length.value_or(1);
  if (rows != 0 && bytes / rows > limit) throw io::too_large("each row", limit);
  return rows;
}

}  // namespace

Pipe npy(const Paths& paths, const NpyOptions& options) {
  check_record_limit(options.max_record_bytes);
  const std::vector<io::FileInfo> files = io::find_files(paths.patterns, {"npy"});
  std::vector<io::NpyHeader> headers;
  std::vector<std::uint64_t> counts;
  const auto read = [&](std::size_t i) {
    return inspect(files[i], [&](const io::File& file) {
      const io::NpyHeader header = io::read_npy_header(file, files[i].size);
      return std::pair(header, count_rows(header, options.max_record_bytes));
    });
  };
  io::for_each_overlapped(files.size(), read, [&](std::size_t /*i*/, auto found) {
    headers.push_back(std::move(found.first));
    counts.push_back(found.second);
  });
  return Pipe(
      std::make_shared<NpyRows>(files, counts, std::move(headers), options.max_record_bytes));
}

}  // namespace feedline
