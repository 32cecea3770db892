#include "files/indexed_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

#include "feedline/core/log.h"
#include "feedline/io/internal/kept_files.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/text_index.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"

namespace feedline::engine {
namespace {

class IndexedText final : public IndexedSource, public Describing {
 public:
  IndexedText(Traits traits, const std::vector<std::uint64_t>& counts,
              std::vector<io::FileInfo> files, std::vector<io::TextIndex> indexes)
      : IndexedSource(std::move(traits), counts),
        files_(std::move(files)),
        indexes_(std::move(indexes)) {}

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    // Reading evicts the indexes from the processor's cache, so all records are located first.
    for (const Sample& sample : samples) indexes_[sample.origin.file].expect(sample.origin.record);
    std::vector<io::TextExtent> extents(samples.size());
    std::ranges::transform(samples, extents.begin(), [&](const Sample& sample) {
      return indexes_[sample.origin.file].locate(sample.origin.record);
    });
    const auto open = [&](std::uint32_t file) { return kept_.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      return indexes_[samples[i].origin.file].read(extents[i], file);
    });
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    const std::string& name = files_.at(origin.file).name;
    const std::uint64_t line = indexes_.at(origin.file).locate(origin.record).line;
    return line == 0 ? name : fmt::format("{}, line {}", name, line);
  }

 private:
  std::vector<io::FileInfo> files_;
  std::vector<io::TextIndex> indexes_;
  /// Maps would be a quarter faster, but the process's resident size would grow with the data.
  io::KeptFiles kept_{files_, io::KeptFiles::When::kAlways};
};

/// A shuffled epoch may come to damage only after hours, so it is announced now.
void report_damage(const std::vector<io::TextIndex>& indexes) {
  const bool any_record = std::ranges::any_of(
      indexes, [](const io::TextIndex& index) { return index.size() > (index.damage() ? 1 : 0); });
  for (const io::TextIndex& index : indexes) {
    if (!index.damage()) continue;
    if (!any_record) throw DataError(*index.damage());
    warn(fmt::format("{}. An epoch will fail when it comes to this.", index.damage()->what()));
  }
}

}  // namespace

void expect_local_text(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (!io::is_url(pattern) || pattern.starts_with("file://")) continue;
    throw DataError(
        "indexed=True needs local files, since each record of a remote one would be a request of "
        "its own. Download the data, or leave out indexed to stream it",
        io::without_secrets(pattern));
  }
}

Pipe indexed_text(std::vector<io::FileInfo> files, const FileFormat& stream,
                  const io::TextFormat& format) {
  const std::vector<io::Compression> compressions = io::read_overlapped(
      files, [](const io::FileInfo& file) { return io::compression_of(head_of(file)); });
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (compressions[i] == io::Compression::kNone) continue;
    throw DataError(
        "the file is compressed, so it can only be read from its start, and indexed=True needs "
        "random access. Unpack it, or leave out indexed to stream it",
        files[i].name);
  }
  std::vector<io::TextIndex> indexes = io::TextIndex::open(files, format);
  report_damage(indexes);
  std::vector<std::uint64_t> counts;
  Digest records;
  for (const io::TextIndex& index : indexes) {
    counts.push_back(index.size());
    records.add_number(index.digest());
  }
  Traits traits{.name = stream.name,
                .relation = Relation::kSource,
                .signature = fmt::format("{}({}{}indexed)", stream.name, stream.arguments,
                                         stream.arguments.empty() ? "" : " "),
                .data = fingerprint(files, records),
                .kind = reading(files)};
  return Pipe(std::make_shared<IndexedText>(std::move(traits), counts, std::move(files),
                                            std::move(indexes)));
}

}  // namespace feedline::engine
