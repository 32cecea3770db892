#include "files/file_cursor.h"

#include <algorithm>
#include <deque>

#include "feedline/core/internal/permutation.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/input.h"
#include "files/file_feed.h"

namespace feedline::engine {
namespace {

/// How many files take turns when they are shuffled. It decides the order, so it never changes with
/// the machine. The figures after it only decide how much is read ahead.
constexpr std::size_t kInterleaved = 4;

constexpr std::size_t kLocalFilesAhead = 4;
constexpr std::size_t kRemoteFilesAhead = 8;
constexpr std::size_t kBlocksAheadPerThread = 8;

/// About what a reader's buffers take. They are an error only where many lanes each have some.
constexpr std::size_t kReaderBytes = std::size_t{256} << 10U;
constexpr std::size_t kDownloadBytes = std::size_t{4} << 20U;
constexpr std::uint64_t kFewLanes = 64;

/// A zstd or xz decoder copies from all over its last megabytes of output, and is half as fast when
/// those have left the cache. So files that take turns are each read for a long stint.
constexpr std::size_t kStintBlocks = 32;

bool has_long_memory(const io::FileInfo& file) {
  const std::string extension(io::extension_of(file.name));
  return !io::is_url(file.path) && (extension == "zst" || extension == "zstd" || extension == "xz");
}

/// The lane's files are numbered from 0 in the order in which it opens them. A position is a flat
/// list: how many it has opened, whose turn it is, and then for each open file its number and mark.
class FileCursor final : public Cursor {
 public:
  FileCursor(const Context& context, const std::vector<io::FileInfo>& files,
             const FileFormat& format)
      : context_(context),
        files_(files),
        format_(format),
        dealt_((files.size() + context.lane.count - 1 - context.lane.index) / context.lane.count),
        threads_(format.interpreted ? 0 : context.run().threads) {
    if (context.file_order) order_.emplace(files.size(), *context.file_order);
    while (opened_ < std::min<std::uint64_t>(dealt_, order_ ? kInterleaved : 1)) {
      slots_.push_back(slot_for(opened_++));
    }
  }

  std::optional<Sample> next() override { return advance(true); }

  std::uint64_t skip(std::uint64_t count) override {
    std::uint64_t skipped = 0;
    while (skipped < count && advance(false)) ++skipped;
    return skipped;
  }

  Value save() const override {
    List position;
    position.reserve(2 + 3 * slots_.size());
    position.insert(position.end(), {opened_, turn_});
    for (const Slot& slot : slots_) {
      position.insert(position.end(), {slot.number, slot.mark.count, slot.mark.offset});
    }
    return position;
  }

  void restore(const Value& position) override {
    const std::size_t open = position.is_sequence() ? position.as_list().size() / 3 : 0;
    const List& fields = fields_of(position, 2 + 3 * open);
    opened_ = count_of(fields[0]);
    turn_ = count_of(fields[1]);
    expect(opened_ <= dealt_ && open <= slots_.size() && turn_ < std::max<std::size_t>(open, 1));
    slots_.clear();
    for (std::size_t at = 2; at < fields.size(); at += 3) {
      expect(count_of(fields[at]) < opened_);
      slots_.push_back(slot_for(count_of(fields[at])));
      slots_.back().mark = {count_of(fields[at + 1]), count_of(fields[at + 2])};
    }
  }

 private:
  struct Slot {
    std::uint64_t number;
    std::uint32_t file;
    io::RecordPosition mark{};
    std::unique_ptr<FileFeed> feed{};
    Hold buffers{};
  };

  static void expect(bool fits) {
    if (!fits) throw StateError("the state is damaged: its position lies outside the files");
  }

  Slot slot_for(std::uint64_t number) const {
    const std::uint64_t place = number * context_.lane.count + context_.lane.index;
    return {number, static_cast<std::uint32_t>(order_ ? (*order_)(place) : place)};
  }

  /// A bad record does not use up its file's turn, so no position ever follows one.
  std::optional<Sample> advance(bool parse) {
    const Context::Waiting waiting(context_);
    while (!slots_.empty()) {
      if (!std::exchange(started_, true)) start(parse);
      Slot& slot = slots_[turn_];
      io::Record* record = slot.feed->next(parse);
      if (record == nullptr) {
        replace_file(parse);
        continue;
      }
      const Origin origin{context_.stage(), slot.file, record->number};
      context_.run().records += context_.counts() ? 1 : 0;
      if (record->error) {
        context_.reject(record->error, origin);
        continue;
      }
      slot.mark = record->end;
      if (++turn_ == slots_.size()) turn_ = 0;
      Sample sample{std::move(record->value), derive(slot.file, record->number), origin};
      sample.set_bytes(slot.feed->bytes());
      return sample;
    }
    return std::nullopt;
  }

  void start(bool parse) {
    for (Slot& slot : slots_) {
      open(slot);
      slot.feed->start(parse);
    }
    open_ahead(parse);
  }

  void replace_file(bool parse) {
    if (opened_ == dealt_) {
      slots_.erase(slots_.begin() + static_cast<std::ptrdiff_t>(turn_));
      if (turn_ == slots_.size()) turn_ = 0;
      return;
    }
    slots_[turn_] = std::move(coming_.front());
    coming_.pop_front();
    ++opened_;
    open_ahead(parse);
  }

  /// A remote file starts to arrive when it is opened.
  void open_ahead(bool parse) {
    while (opened_ + coming_.size() < dealt_) {
      Slot slot = slot_for(opened_ + coming_.size());
      const bool remote = io::is_url(files_[slot.file].path);
      const std::size_t most = remote ? kRemoteFilesAhead : std::min(threads_, kLocalFilesAhead);
      if (!coming_.empty() && !context_.run().budget->has_room(kReaderBytes)) return;
      if (coming_.size() >= std::max<std::size_t>(most / context_.run().lanes_here, 1)) return;
      open(slot);
      slot.feed->start(parse);
      coming_.push_back(std::move(slot));
    }
  }

  void open(Slot& slot) const {
    const EpochRun& run = context_.run();
    slot.buffers = run.lanes_here > kFewLanes
                       ? context_.hold("Each lane has files open, so use fewer lanes.")
                       : Hold::ahead(run.budget);
    slot.buffers.set(std::min<std::uint64_t>(
        files_[slot.file].size,
        io::is_url(files_[slot.file].path) ? kDownloadBytes : kReaderBytes));
    const std::size_t share = kBlocksAheadPerThread * threads_ / (run.lanes_here * slots_.size());
    const bool stints = slots_.size() > 1 && has_long_memory(files_[slot.file]);
    slot.feed = std::make_unique<FileFeed>(
        FileFeed::Setup{.reader = format_.open(files_[slot.file], slot.file),
                        .name = files_[slot.file].name,
                        .start = slot.mark,
                        .post = threads_ == 0 ? nullptr : context_.post(),
                        .depth = std::max<std::size_t>(share, 1),
                        .stint = stints ? kStintBlocks / run.lanes_here : 0,
                        .overlaps = threads_ > run.lanes_here * slots_.size(),
                        .distant = io::is_url(files_[slot.file].path),
                        .cancellation = run.cancellation,
                        .budget = run.budget,
                        .sharers = run.lanes_here * slots_.size()});
  }

  Context context_;
  const std::vector<io::FileInfo>& files_;
  const FileFormat& format_;
  std::optional<Permutation> order_;
  std::uint64_t dealt_;
  std::size_t threads_;

  std::uint64_t opened_ = 0;
  std::vector<Slot> slots_;
  std::size_t turn_ = 0;
  bool started_ = false;
  /// The files after those in the slots, at least one if there are any.
  std::deque<Slot> coming_;
};

}  // namespace

CursorPtr open_files(const Context& context, const std::vector<io::FileInfo>& files,
                     const FileFormat& format) {
  return std::make_unique<FileCursor>(context, files, format);
}

}  // namespace feedline::engine
