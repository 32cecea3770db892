#include "feedline/pipes/internal/file_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <set>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/compression.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/dealing.h"
#include "feedline/pipes/internal/record_names.h"
#include "files/file_cursor.h"
#include "files/file_names.h"
#include "files/fingerprint.h"
#include "files/record_counts.h"

namespace feedline::engine {
namespace {

/// What a look at both ends of each local file tells.
struct Survey {
  explicit Survey(const std::vector<io::FileInfo>& files) {
    for (const io::FileInfo& file : files) {
      const std::string extension = io::extension_of(file.name);
      const bool packed = io::is_compressor_extension(extension) || extension == "tgz";
      unpacked.push_back(packed ? std::nullopt : std::optional(file.size));
    }
    data = fingerprint(files, {}, [&](std::size_t i, std::string_view head, std::string_view tail) {
      unpacked[i] = io::unpacked_size(head, tail, files[i].size);
    });
  }

  std::string data;
  std::vector<std::optional<std::uint64_t>> unpacked;
};

Length length_of(const FileFormat& format) {
  Length length = format.parts.empty() ? Length{} : Length::of(0);
  for (const auto& parts : format.parts) {
    if (!parts) return {};
    for (const std::uint64_t records : *parts) length = length + Length::of(records);
  }
  return length;
}

class FileStream final : public Node,
                         public Streamed,
                         public Describing,
                         public Dealing,
                         public Probing {
 public:
  FileStream(std::vector<io::FileInfo> files, FileFormat format, const Survey& survey)
      : Node({.name = format.name,
              .relation = Relation::kSource,
              .signature = fmt::format("{}({})", format.name, format.arguments),
              .data = survey.data,
              .length = length_of(format),
              .kind = kind::Source{.files = files.size(), .names = names_of(files)}}),
        files_(std::move(files)),
        format_(std::move(format)),
        units_(format_.parts.empty() ? FileUnits::of_files(files_, survey.unpacked)
                                     : FileUnits::of_parts(files_, format_)),
        version_1_units_(FileUnits::of_version_1(files_.size())),
        is_small_(are_worth_counting(files_, format_, survey.unpacked)) {}

  CursorPtr open(const Context& context) const override {
    const LaneRule rule{context.lane.count, context.run().version};
    return open_files(context, {files_, format_, units(rule)});
  }

  bool deals(LaneRule rule) const override { return units(rule).are_dealt(rule.lanes); }
  bool reorders(std::int64_t version) const override {
    return units({.version = version}).all.size() > 1;
  }

  std::string describe_share(LaneRule rule, std::uint64_t rank,
                             std::uint64_t world) const override {
    const FileUnits& all = units(rule);
    const FileDeal deal(all, rule.lanes, std::nullopt);
    std::set<std::size_t> places;
    for (std::uint64_t lane = rank; lane < rule.lanes; lane += world) {
      const FileDeal::Hand hand = deal.hand(lane);
      for (std::size_t i = 0; i < hand.count; ++i) places.insert(hand.first + i);
      for (const FileDeal::Edge& edge : hand.edges) places.insert(edge.place);
    }
    double weight = 0;
    for (const std::size_t place : places) weight += static_cast<double>(deal[place].weight);
    return fmt::format("{} of {} {}, {:.0f}% of the data", places.size(), all.all.size(),
                       all.kind == FileUnits::Kind::kParts ? "row groups" : "files",
                       100 * weight / static_cast<double>(all.weight));
  }

  std::string describe(const Origin& origin, const Column& column) const override {
    const io::FileInfo& file = files_.at(origin.file);
    // Damage to a file is no record of it.
    if (origin.record == 0) return file.name;
    const std::uint64_t others = origin.record >> kRecordBits;
    const std::uint64_t number = (origin.record & kRecordMask) + others;
    if (others == kTooManyOtherLines) {
      return fmt::format("{}, record {} from 0", file.name, number - others - 1);
    }
    std::string place;
    if (format_.describe) place = format_.describe(file, origin.file, number, column);
    return place.empty() ? fmt::format("{}, {} {}", file.name, format_.unit, number) : place;
  }

  std::optional<std::uint64_t> count_records(std::uint32_t place) const override {
    constexpr std::uint64_t kMostBytes = std::uint64_t{32} << 20U;
    if (!format_.parts.empty() && format_.parts[place]) {
      return std::reduce(format_.parts[place]->begin(), format_.parts[place]->end());
    }
    const io::FileInfo& file = files_.at(place);
    if (io::is_url(file.path) || file.size > kMostBytes) return std::nullopt;
    std::uint64_t count = 0;
    try {
      for (const auto reader = format_.open(file, place); reader->next(); ++count) {
        io::check_interrupt();
      }
    } catch (const DataError&) {
      // No record follows the damage.
    }
    return count;
  }

 private:
  const FileUnits& units(LaneRule rule) const {
    if (rule.version == 1) return version_1_units_;
    return is_small_ && rule.lanes > 1 ? counted_units() : units_;
  }

  /// Reading may run Python's signal handlers, so it holds no lock meanwhile.
  const FileUnits& counted_units() const {
    std::unique_lock lock(mutex_);
    if (counted_units_) return *counted_units_;
    lock.unlock();
    FileUnits counted = weighed_by_records(units_, files_, format_);
    lock.lock();
    if (!counted_units_) counted_units_ = std::move(counted);
    return *counted_units_;
  }

  std::vector<io::FileInfo> files_;
  FileFormat format_;
  FileUnits units_;
  FileUnits version_1_units_;
  bool is_small_;
  mutable ForkSafeMutex mutex_;
  mutable std::optional<FileUnits> counted_units_;
};

}  // namespace

Pipe file_stream(std::vector<io::FileInfo> files, FileFormat format) {
  const Survey survey(files);
  return Pipe(std::make_shared<FileStream>(std::move(files), std::move(format), survey));
}

}  // namespace feedline::engine
