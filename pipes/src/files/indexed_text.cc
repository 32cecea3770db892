#include "files/indexed_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>

#include "feedline/core/log.h"
#include "feedline/io/internal/kept_files.h"
#include "feedline/io/internal/mapped_files.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/text_index.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"

namespace feedline::engine {
namespace {

/// A file whose bytes are copied from its map, which is faster than a system call for each record.
class ThroughMap final : public io::File {
 public:
  ThroughMap(const io::File& file, const io::File& map) : file_(file), map_(map) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    map_.visit(offset, out.size(),
               [&out](const std::byte* bytes) { std::memcpy(out.data(), bytes, out.size()); });
    file_.verify();
  }

 private:
  const io::File& file_;
  const io::File& map_;
};

/// The map of each of a task's samples, or null. A file is opened once, however they are mixed.
class SampleMaps {
 public:
  SampleMaps(const io::MappedFiles& files, const Samples& samples) : maps_(samples.size()) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const std::uint32_t file = samples[i].origin.file;
      auto found = open_.find(file);
      if (found == open_.end() && files.is_mapped(file))
        found = open_.emplace(file, files.open(file)).first;
      if (found != open_.end()) maps_[i] = &*found->second;
    }
  }

  const io::File* operator[](std::size_t i) const { return i < maps_.size() ? maps_[i] : nullptr; }

 private:
  std::unordered_map<std::uint32_t, io::OpenFile> open_;
  std::vector<const io::File*> maps_;
};

class IndexedText final : public IndexedSource, public Describing {
 public:
  IndexedText(Traits traits, const std::vector<std::uint64_t>& counts,
              std::vector<io::FileInfo> files, std::vector<io::TextIndex> indexes)
      : IndexedSource(std::move(traits), counts),
        files_(std::move(files)),
        indexes_(std::move(indexes)) {}

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    const SampleMaps maps(maps_, samples);
    // Reading evicts the indexes from the processor's cache, so all records are located first.
    for (const Sample& sample : samples) indexes_[sample.origin.file].expect(sample.origin.record);
    std::vector<io::TextExtent> extents(samples.size());
    std::ranges::transform(samples, extents.begin(), [&](const Sample& sample) {
      return indexes_[sample.origin.file].locate(sample.origin.record);
    });
    const auto open = [&](std::uint32_t file) { return kept_.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      if (maps[i + 1] != nullptr) maps[i + 1]->expect(extents[i + 1].offset, extents[i + 1].size);
      const io::TextIndex& index = indexes_[samples[i].origin.file];
      if (maps[i] == nullptr) return index.read(extents[i], file);
      return index.read(extents[i], ThroughMap(file, *maps[i]));
    });
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    const std::string& name = files_.at(origin.file).name;
    const std::uint64_t line = indexes_.at(origin.file).locate(origin.record).line;
    return line == 0 ? name : fmt::format("{}, line {}", name, line);
  }

 private:
  std::vector<io::FileInfo> files_;
  io::KeptFiles kept_{files_, io::KeptFiles::When::kAlways};
  std::vector<io::TextIndex> indexes_;
  io::MappedFiles maps_{files_};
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
