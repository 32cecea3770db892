#include "feedline/io/internal/npy.h"

#include <fmt/core.h>

#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/records.h"
#include "feedline/pipes/file_sources.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"

namespace feedline {
namespace {

using namespace engine;

class NpyRows final : public IndexedSource, public Describing {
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
        limit_(limit) {}

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("{}, row {}", files_.at(origin.file).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    const auto open = [&](std::uint32_t file) { return io::open_file(files_[file]); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      const Origin& origin = samples[i].origin;
      return io::read_npy_row(file, headers_[origin.file], origin.record, limit_);
    });
  }

 private:
  std::vector<io::FileInfo> files_;
  std::vector<io::NpyHeader> headers_;
  std::uint64_t limit_;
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
  for (const io::FileInfo& info : files) {
    inspect(info, [&](const io::File& file) {
      headers.push_back(io::read_npy_header(file, info.size));
      counts.push_back(count_rows(headers.back(), options.max_record_bytes));
    });
  }
  return Pipe(
      std::make_shared<NpyRows>(files, counts, std::move(headers), options.max_record_bytes));
}

}  // namespace feedline
