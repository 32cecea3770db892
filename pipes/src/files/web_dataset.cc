#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/webdataset.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/cancellation.h"
#include "feedline/pipes/internal/file_stream.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"
#include "operators/labels/labels.h"

namespace feedline {
namespace {

using namespace engine;

/// Empty if the names are.
std::string describe_sample(const io::FileInfo& file, const io::MemberNames& names,
                            const Column& column, const WebDatasetOptions& options) {
  if (names.key.empty()) return {};
  const bool is_field = column.is(Value::Kind::kStr) && column != "__key__";
  return io::describe_member(file, names, is_field ? std::optional(column.as_str()) : std::nullopt,
                             options);
}

class IndexedTars final : public IndexedSource, public Describing, public LabelSource {
 public:
  IndexedTars(const std::vector<io::FileInfo>& files, std::vector<io::TarIndex> indexes,
              const WebDatasetOptions& options, std::string only = {})
      : IndexedSource(traits_of(files, indexes), counts_of(indexes)),
        files_(files),
        indexes_(std::move(indexes)),
        options_(options),
        only_(std::move(only)) {}

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    const auto open = [&](std::uint32_t file) { return kept_.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      return read_sample(samples[i].origin, file);
    });
  }

  std::optional<Pipe> narrowed(const Column& column) const override {
    if (!options_.fields.empty()) {
      WebDatasetOptions one = options_;
      std::erase_if(one.fields, [&](const auto& field) { return column != Value(field.first); });
      if (one.fields.empty() || one.fields == options_.fields) return std::nullopt;
      return Pipe(std::make_shared<IndexedTars>(files_, indexes_, one));
    }
    if (!only_.empty() || !column.is(Value::Kind::kStr) || column == "") return std::nullopt;
    return Pipe(
        std::make_shared<IndexedTars>(files_, indexes_, options_, std::string(column.as_str())));
  }

  std::string describe(const Origin& origin, const Column& column) const override {
    const io::FileInfo& file = files_.at(origin.file);
    const std::string place =
        describe_sample(file, indexes_.at(origin.file).names(origin.record), column, options_);
    return place.empty() ? file.name : place;
  }

 private:
  static Traits traits_of(const std::vector<io::FileInfo>& files,
                          const std::vector<io::TarIndex>& indexes) {
    Digest members;
    for (const io::TarIndex& index : indexes) members.add_number(index.digest());
    return {.name = "WebDataset",
            .relation = Relation::kSource,
            .signature = "WebDataset",
            .data = fingerprint(files, members),
            .kind = reading(files)};
  }

  static std::vector<std::uint64_t> counts_of(const std::vector<io::TarIndex>& indexes) {
    std::vector<std::uint64_t> counts(indexes.size());
    std::ranges::transform(indexes, counts.begin(), &io::TarIndex::size);
    return counts;
  }

  Value read_sample(const Origin& origin, const io::File& file) const {
    const io::TarIndex& index = indexes_[origin.file];
    Value sample = index.read(origin.record, files_.at(origin.file), file, options_, only_);
    if (only_.empty() || sample.as_dict().find(only_) != nullptr) return sample;
    // The error for the missing field lists those that the sample has.
    return index.read(origin.record, files_.at(origin.file), file, options_);
  }

  std::vector<io::FileInfo> files_;
  io::KeptFiles kept_{files_, io::KeptFiles::When::kSlow};
  std::vector<io::TarIndex> indexes_;
  WebDatasetOptions options_;
  /// If not empty, the one field that is wanted.
  std::string only_;
};

/// Finds the names of a stream's sample, whose origin has room only for its number. Thread-safe.
class StreamNames {
 public:
  void note(std::uint32_t file, std::uint64_t number, const io::MemberNames& names) {
    const std::lock_guard lock(mutex_);
    recent_.resize(kRemembered);
    Entry& entry = recent_[slot(file, number)];
    entry.file = file;
    entry.number = number;
    entry.names = names;
  }

  /// Names that this process has not just read are looked for in the tar, but only briefly.
  /// Empty if they are not found.
  io::MemberNames find(const io::FileInfo& info, std::uint32_t file, std::uint64_t number,
                       const WebDatasetOptions& options) {
    if (const std::lock_guard lock(mutex_); !recent_.empty()) {
      const Entry& entry = recent_[slot(file, number)];
      if (entry.file == file && entry.number == number) return entry.names;
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    const io::InterruptScope scope([&] {
      if (std::chrono::steady_clock::now() > deadline) throw Cancelled();
    });
    io::MemberNames found;
    try {
      const auto reader =
          io::read_webdataset(info, options, [&](std::uint64_t read, const io::MemberNames& names) {
            if (read == number) found = names;
          });
      reader->seek({.count = number - 1});
      reader->next();
      return found;
    } catch (const std::exception&) {
      return found;
    }
  }

 private:
  static constexpr std::size_t kRemembered = std::size_t{1} << 16U;

  struct Entry {
    std::uint32_t file = 0;
    std::uint64_t number = 0;
    io::MemberNames names;
  };

  static std::size_t slot(std::uint32_t file, std::uint64_t number) {
    return (scramble(file) + number) % kRemembered;
  }

  ForkSafeMutex mutex_;  // guards recent_
  std::vector<Entry> recent_;
};

FileFormat stream_format(const WebDatasetOptions& options) {
  const auto known = std::make_shared<StreamNames>();
  const auto open = [=](const io::FileInfo& file, std::uint32_t place) {
    return io::read_webdataset(file, options,
                               [=](std::uint64_t number, const io::MemberNames& names) {
                                 known->note(place, number, names);
                               });
  };
  const auto describe = [=](const io::FileInfo& file, std::uint32_t place, std::uint64_t number,
                            const Column& column) {
    return describe_sample(file, known->find(file, place, number, options), column, options);
  };
  return {.name = "WebDataset", .unit = "sample number", .open = open, .describe = describe};
}

bool can_be_indexed(const std::vector<io::FileInfo>& files) {
  const auto is_plain = [](const io::FileInfo& file) {
    return io::compression_of(head_of(file)) == io::Compression::kNone;
  };
  // One look is enough for most datasets that are compressed.
  return std::ranges::none_of(files, io::is_url, &io::FileInfo::path) && is_plain(files.front()) &&
         std::ranges::count(io::read_overlapped(files, is_plain), false) == 0;
}

}  // namespace

Pipe web_dataset(const Paths& paths, const WebDatasetOptions& given) {
  const WebDatasetOptions options = io::with_checked_fields(given);
  check_record_limit(options.max_record_bytes);
  auto files = io::find_files(paths.patterns, {"tar", "tgz", "tzst", "txz", "tbz", "tbz2"});
  if (!can_be_indexed(files)) {
    return file_stream(std::move(files), stream_format(options));
  }
  return Pipe(std::make_shared<IndexedTars>(files, io::TarIndex::open(files), options));
}

}  // namespace feedline
