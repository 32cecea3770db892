#include "files/file_party.h"

#include <algorithm>

#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/paths.h"

namespace feedline::engine {
namespace {

constexpr std::size_t kBlocksAheadPerThread = 8;
constexpr std::size_t kLocalFilesAhead = 4;
constexpr std::size_t kRemoteFilesAhead = 8;
constexpr std::size_t kDownloadBytes = std::size_t{4} << 20U;
/// The readers' buffers are an error only where more lanes than this each have some.
constexpr std::uint64_t kFewLanes = 8;

/// About what a reader's buffers take.
constexpr std::size_t kReaderBytes = std::size_t{256} << 10U;

/// A zstd or xz decoder copies from all over its last megabytes of output, and is half as fast when
/// those have left the cache. So files that take turns are each read for a long stint.
constexpr std::size_t kStintBlocks = 32;
constexpr std::uint64_t kWindowBytes = std::uint64_t{2} << 20U;

bool has_long_memory(const io::FileInfo& file) {
  const std::string extension(io::extension_of(file.name));
  return extension == "zst" || extension == "zstd" || extension == "xz";
}

/// Which of a split unit's records a lane gets changes from pass to pass, so that a lane with a
/// tiny share is not empty for good. A cache, though, replays one pass in all others.
std::uint64_t phase_of(const Context& context, std::size_t place) {
  const std::uint64_t pass = context.plan()[context.stage()].cached ? 0 : context.pass;
  return derive(context.file_order.value_or(pass), place);
}

}  // namespace

io::Record* FileParty::SplitReader::next_record() {
  io::Record* record = unit_.feed ? unit_.feed->next(true) : nullptr;
  if (record != nullptr && record->number != 0) {
    passed_ = record->number;
    detach_rows(record->value, one_in_);
    return record;
  }
  if (record != nullptr) damage_ = record->error;
  unit_ = {};
  return nullptr;
}

FileParty::FileParty(const Context& context, const FileSet& set)
    : context_(context),
      set_(set),
      deal_(set.units, context.lane.count, context.file_order),
      threads_(context.run().threads),
      shares_(context.lane.count == 1 ? 1 : context.run().lanes_here) {
  const std::size_t turns = context.file_order ? set.units.interleaved(context.lane.count) : 1;
  for (std::size_t seat = 0; seat < shares_.size(); ++seat) {
    const FileDeal::Hand hand = deal_.hand(lane_in(context, seat));
    side_by_side_ += std::min(hand.count, turns);
    for (const FileDeal::Edge& edge : hand.edges) {
      if (!fanouts_.contains(edge.place)) seat_sharers(edge.place);
    }
  }
  side_by_side_ = (side_by_side_ + fanouts_.size()) * (context.copies() / shares_.size());
  // A lane's position lists its shares in the order of the deal, whatever rank it is on.
  for (std::vector<Share>& shares : shares_) std::ranges::sort(shares, {}, &Share::place);
}

void FileParty::seat_sharers(std::size_t place) {
  const FileDeal::Sharers sharers = deal_.sharers(place);
  const FileUnit& unit = deal_[place];
  const std::uint64_t world = context_.run().world;
  std::vector<std::optional<std::size_t>> seats;
  std::size_t count = 0;
  for (const std::uint64_t lane : sharers.lanes) {
    const bool is_here = lane % world == context_.lane.index % world;
    seats.push_back(is_here ? std::optional(count++) : std::nullopt);
  }
  const SplitReader::SeatOf seat_of =
      [seats, split = UnitSplit(sharers.weights, phase_of(context_, place))](std::uint64_t number) {
        return seats[split.sharer_of(number)];
      };
  FileFeed::Filter wanted;
  if (count < seats.size()) {
    wanted = [seat_of](std::uint64_t number) { return seat_of(number).has_value(); };
  }
  auto& fanout = fanouts_[place] = std::make_unique<Fanout<SplitReader>>(
      context_, Reread::kPossible, count, io::RecordPosition{unit.first},
      [this, &unit, seat_of, wanted, one_in = seats.size() / count](const io::RecordPosition& start,
                                                                    std::size_t /*seat*/) {
        OpenUnit opened = open(unit, start, wanted);
        opened.feed->start(true);
        return std::make_unique<SplitReader>(std::move(opened), seat_of, one_in, start.count);
      });
  for (std::size_t i = 0; i < seats.size(); ++i) {
    if (!seats[i]) continue;
    shares_[sharers.lanes[i] / world].push_back(
        {fanout.get(), *seats[i], place, sharers.weights[i], i == 0});
  }
}

std::size_t FileParty::reader_bytes(const FileUnit& unit) const {
  const io::FileInfo& file = set_.files[unit.file];
  const std::uint64_t stored =
      unit.end == FileUnit::kToTheEnd ? file.size : set_.units.bytes / set_.units.all.size();
  const std::uint64_t buffers = io::is_url(file.path) ? kDownloadBytes : kReaderBytes;
  const std::uint64_t window = has_long_memory(file) ? std::min(unit.weight, kWindowBytes) : 0;
  return std::max(set_.format.reader_bytes, window + std::min(stored, buffers));
}

std::size_t FileParty::most_ahead(const FileUnit& unit, std::size_t passed) const {
  std::size_t most = std::min(threads_, kLocalFilesAhead);
  if (io::is_url(set_.files[unit.file].path)) {
    most = kRemoteFilesAhead;
  } else if (set_.format.reads_parts_at_once && threads_ > 0) {
    // Parts that take turns end together, and the order then waits for all their successors.
    // Opening those one by one keeps the threads busy while the order is decided.
    const std::size_t fit = context_.run().budget->limit() / 4 / (reader_bytes(unit) + 1);
    most = std::max(most, std::min({side_by_side_, fit, most + passed * context_.copies()}));
  }
  return std::max<std::size_t>(most / context_.copies(), 1);
}

Hold FileParty::hold_for(const FileUnit& unit) const {
  Hold buffers = Hold::ahead(context_.run().budget);
  if (set_.format.reader_bytes > kReaderBytes) {
    // The parts that take turns decide the order, so they cannot give way.
    buffers = context_.hold(
        "It has several row groups open, so choose fewer columns, write smaller row groups, or "
        "use fewer lanes.");
  } else if (context_.copies() > kFewLanes) {
    buffers = context_.hold("Each lane has files open, so use fewer lanes.");
  }
  buffers.set(reader_bytes(unit));
  return buffers;
}

OpenUnit FileParty::open(const FileUnit& unit, io::RecordPosition start,
                         FileFeed::Filter wanted) const {
  const EpochRun& run = context_.run();
  const io::FileInfo& file = set_.files[unit.file];
  const bool distant = io::is_url(file.path);
  Hold buffers = hold_for(unit);
  const std::size_t feeds = std::max<std::size_t>(side_by_side_, 1);
  const bool stints = feeds > 1 && !distant && has_long_memory(file);
  return {std::make_unique<FileFeed>(FileFeed::Setup{
              .reader = set_.format.open(file, unit.file),
              .name = file.name,
              .start = start,
              .end = unit.end == FileUnit::kToTheEnd ? std::nullopt : std::optional(unit.end),
              .wanted = std::move(wanted),
              .post = threads_ == 0 ? nullptr : context_.post(),
              .depth = std::max<std::size_t>(kBlocksAheadPerThread * threads_ / feeds, 1),
              .stint = stints ? kStintBlocks / context_.copies() : 0,
              .overlaps = threads_ > feeds,
              .distant = distant,
              .cancellation = run.cancellation,
              .budget = run.budget,
              .sharers = feeds,
              .reader_bytes = set_.format.reader_bytes}),
          std::move(buffers)};
}

void FileParty::leave(std::size_t seat) noexcept {
  for (const Share& share : shares_[seat]) share.fanout->leave(share.seat);
}

}  // namespace feedline::engine
