#include "feedline/pipes/internal/table_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "feedline/io/internal/arrow.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/mapped_files.h"
#include "feedline/pipes/internal/gathering.h"
#include "feedline/pipes/table.h"
#include "files/file_names.h"
#include "files/fingerprint.h"
#include "operators/collating/collation.h"

namespace feedline::engine {
namespace {

std::vector<std::uint64_t> count_rows(const std::vector<RecordBatches>& files) {
  std::vector<std::uint64_t> counts;
  for (const RecordBatches& batches : files) {
    std::uint64_t& rows = counts.emplace_back();
    for (const RecordBatchPtr& batch : batches) rows += batch->size();
  }
  return counts;
}

Cost cost_of(const std::vector<RecordBatches>& files) {
  const auto is_interpreted = [](const RecordBatches& batches) {
    return std::ranges::any_of(batches, &RecordBatch::interpreted);
  };
  return std::ranges::any_of(files, is_interpreted) ? Cost::kInterpreted : Cost::kNative;
}

class TableRows final : public IndexedSource, public Describing, public Gathering {
 public:
  /// Without `files`, `batches` has one list.
  TableRows(const char* name, std::string data, std::vector<io::FileInfo> files,
            std::vector<RecordBatches> batches, Entering enter)
      : IndexedSource({.name = name,
                       .relation = Relation::kSource,
                       .signature = name,
                       .data = std::move(data),
                       .kind = kind::Source{.names = names_of(files)},
                       .cost = cost_of(batches)},
                      count_rows(batches)),
        files_(std::move(files)),
        enter_(traits().interpreted() ? std::move(enter) : nullptr) {
    std::uint64_t rows = 0;
    for (std::uint32_t file = 0; file < batches.size(); ++file) {
      for (RecordBatchPtr& batch : batches[file]) {
        starts_.push_back(std::exchange(rows, rows + batch->size()));
        batches_.push_back({std::move(batch), file});
      }
    }
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    if (files_.empty()) return fmt::format("row {} of Table", origin.record);
    return fmt::format("{}, row {}", files_.at(origin.file).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    std::vector<bool> verified(files_.size());
    entered([&] {
      context.each(samples, {}, [&](Sample& sample, std::size_t i) {
        const auto [batch, row] = locate(refs[i], verified);
        sample.value = batch->row(row);
      });
    });
  }

  bool can_gather() const override { return true; }

  std::optional<Value> gather(std::span<const Ref> refs, const Collation& collation,
                              std::size_t room) const override {
    std::vector<bool> verified(files_.size());
    RowSelection rows;
    std::size_t bytes = 0;
    for (const Ref& ref : refs) {
      const auto [batch, row] = locate(ref, verified);
      bytes += batch->measure(row);
      if (bytes > room) return std::nullopt;
      rows.add(batch, row);
    }
    Value result;
    entered([&] { result = collation(rows); });
    return result;
  }

 private:
  struct FileBatch {
    RecordBatchPtr batch;
    std::uint32_t file;
  };

  void entered(const std::function<void()>& calls) const { enter_ ? enter_(calls) : calls(); }

  /// A mapped file that has changed would give other rows, or a bus error. So a task checks each
  /// file before it reads the first row there. Throws DataError.
  std::pair<const RecordBatchPtr&, std::uint32_t> locate(const Ref& ref,
                                                         std::vector<bool>& verified) const {
    const auto start = std::ranges::upper_bound(starts_, ref.index) - 1;
    const auto& [batch, file] = batches_[static_cast<std::size_t>(start - starts_.begin())];
    if (!files_.empty() && !verified[file]) {
      if (!io::is_url(files_[file].path)) io::verify_unchanged(files_[file]);
      verified[file] = true;
    }
    return {batch, static_cast<std::uint32_t>(ref.index - *start)};
  }

  std::vector<io::FileInfo> files_;
  Entering enter_;
  std::vector<FileBatch> batches_;
  std::vector<std::uint64_t> starts_;  // how many rows come before each batch
};

}  // namespace

std::string table_fingerprint(const RecordBatches& batches) {
  // A sum, so that neither the columns' order nor the batches' sizes count.
  std::uint64_t sum = 0;
  std::uint64_t rows = 0;
  for (const RecordBatchPtr& batch : batches) {
    for (std::size_t i = 0; i < batch->names().size(); ++i) {
      io::check_interrupt();
      const std::uint64_t name = Digest().add_value(batch->names()[i]).value();
      const ColumnArray& column = batch->column(i);
      for (std::size_t row = 0; row < batch->size(); ++row) {
        sum += scramble(scramble(name + rows + row) + column.hash(row));
      }
    }
    rows += batch->size();
  }
  return fmt::format("a table of {} rows, {}", rows, Digest().add_number(sum).hex());
}

Pipe table_rows(RecordBatches batches, std::string data, Entering enter) {
  return Pipe(std::make_shared<TableRows>("Table", std::move(data), std::vector<io::FileInfo>(),
                                          std::vector<RecordBatches>{std::move(batches)},
                                          std::move(enter)));
}

Pipe arrow_rows(std::vector<io::FileInfo> files, std::vector<RecordBatches> batches,
                Entering enter) {
  std::string data = fingerprint(files);
  return Pipe(std::make_shared<TableRows>("Arrow", std::move(data), std::move(files),
                                          std::move(batches), std::move(enter)));
}

}  // namespace feedline::engine

namespace feedline {

Pipe table(ArrowArrayStream* stream, const TableOptions& options) {
  if (stream == nullptr) throw std::invalid_argument("table() needs a stream, not null");
  const engine::RecordBatches batches = io::ArrowImporter(options.typed).import(*stream);
  return engine::table_rows(batches, engine::table_fingerprint(batches));
}

}  // namespace feedline
