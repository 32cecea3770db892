#include "files/file_feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "feedline/io/internal/interrupt.h"

namespace feedline::engine {
namespace {

/// A block is small enough to be parsed while it is still in the processor's cache.
constexpr std::size_t kBlockBytes = std::size_t{256} << 10U;
constexpr std::size_t kBlockRecords = 1024;

/// Reading ahead starts small, since few records may be wanted, and grows with each block taken.
constexpr std::size_t kFirstDepth = 2;

/// Returns the value's footprint.
std::size_t parse_in_place(const io::RecordReader& reader, io::Record& record) {
  if (record.error) return 0;
  try {
    record.value = reader.parse(record);
  } catch (const DataError&) {
    record.error = std::current_exception();
  }
  record.bytes = {};
  return record.value.kind() >= Value::Kind::kStr ? footprint(record.value) : 0;
}

}  // namespace

/// What the feed has in common with its posted calls, which may outlive it.
class FileFeed::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(Setup setup)
      : setup_(std::move(setup)),
        most_bytes_(std::clamp(setup_.budget->limit() / 64 / setup_.sharers, std::size_t{1024},
                               std::max(kBlockBytes, setup_.reader_bytes / 8))) {
    // A part's reader must know its place before it can start a download.
    if (setup_.distant && setup_.end && setup_.start.count != setup_.end) {
      seek(std::exchange(setup_.start, {}));
    }
  }

  const io::RecordReader& reader() const { return *setup_.reader; }

  void start(bool parse, bool needed = false) {
    const std::lock_guard lock(mutex_);
    parse_ = parse;
    if (setup_.post) post_if_wanted(needed);
  }

  Block take(bool parse) {
    if (!setup_.post) return find_records();
    start(parse, true);
    if (setup_.distant && blocks_taken_ == 0) return take_first();
    std::unique_lock lock(mutex_);
    const Pending<Block> first = ahead_.front();
    lock.unlock();
    Block block = first.take(*setup_.cancellation);
    lock.lock();
    ahead_.pop_front();
    ++blocks_taken_;
    post_block_that_is_due();
    post_if_wanted();
    return block;
  }

  /// Once this has returned, `post` is not used again: the run that it belongs to may be gone.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    ahead_.clear();
  }

 private:
  Block take_first() {
    Block block = find_records();
    blocks_taken_ = 1;
    go_on_after(block);
    return block;
  }

  void post_if_wanted(bool needed = false) {
    if (finding_ || ended_ || closed_ || (setup_.distant && blocks_taken_ == 0)) return;
    // Huge records make huge blocks, of which fewer are kept.
    const std::size_t room = (setup_.depth + (in_stint_ ? setup_.stint : 0)) /
                             std::max<std::size_t>(block_bytes_ / (2 * kBlockBytes), 1);
    const std::size_t depth = std::clamp<std::size_t>(room, 1, kFirstDepth + 2 * blocks_taken_);
    finding_ = in_stint_ = (needed && ahead_.empty()) ||
                           (ahead_.size() < depth && setup_.budget->has_room(block_bytes_));
    if (!finding_) return;
    const std::size_t number = blocks_taken_ + ahead_.size();
    setup_.post([self = shared_from_this(), number, result = ahead_.emplace_back()] {
      result.set(self->produce(number));
    });
  }

  void go_on_after(const Block& block) {
    const std::lock_guard lock(mutex_);
    finding_ = false;
    ended_ = block.last;
    block_bytes_ = block.bytes;
    post_if_wanted();
  }

  /// Values that wait for long leave the cache, and so does the memory that later ones are made in.
  /// So a stint's blocks are parsed only when no more than `depth` are before them.
  bool is_due(std::size_t number) const { return number <= blocks_taken_ + setup_.depth; }

  void post_block_that_is_due() {
    const std::size_t place = setup_.depth;
    if (!parse_ || closed_ || place >= ahead_.size() || !ahead_[place].ready()) return;
    const Pending<Block> found = std::exchange(ahead_[place], {});
    setup_.post([self = shared_from_this(), found, result = ahead_[place]] {
      Block block = found.take(Cancellation());
      self->parse(block);
      result.set(std::move(block));
    });
  }

  void parse(Block& block) const noexcept {
    if (!parse_ || closed_ || block.records.empty() || std::exchange(block.parsed, true)) return;
    try {
      std::size_t bytes = 0;
      for (std::size_t i = 0; i < block.records.size(); ++i) {
        bytes += block.footprints[i] = parse_in_place(reader(), block.records[i]);
      }
      block.hold.set(bytes + block.records.size() * sizeof(io::Record));
    } catch (...) {
      block = {.records = {}, .last = true, .fatal = std::current_exception()};
    }
  }

  Block produce(std::size_t number) noexcept {
    Block block = find_records();
    try {
      if (setup_.overlaps) go_on_after(block);
      if (is_due(number)) parse(block);
      if (!setup_.overlaps) go_on_after(block);
      return block;
    } catch (...) {
      return {.records = {}, .last = true, .fatal = std::current_exception()};
    }
  }

  Block find_records() noexcept {
    Block block;
    try {
      const io::InterruptScope scope([this] {
        if (closed_) throw Cancelled();
        setup_.cancellation->check();
      });
      block.hold = Hold::ahead(setup_.budget);
      fill(block);
    } catch (...) {
      block.fatal = std::current_exception();
      block.last = true;
    }
    block_records_ = block.records.size();
    block.footprints.resize(block_records_);
    block.hold.set(block.bytes + block.records.size() * sizeof(io::Record));
    return block;
  }

  void seek(io::RecordPosition start) {
    io::RecordReader& reader = *setup_.reader;
    // A part's places are counts of records.
    if (setup_.end) start.others = 0;
    if (start.others != kUncounted) {
      records_ = start.count - start.others;
      return reader.seek(start);
    }
    for (std::uint64_t reached = 0; reached < start.count; ++records_) {
      if (records_ % kBlockRecords == 0) io::check_interrupt();
      const auto record = reader.next();
      if (!record) throw DataError("the file ends before the saved position");
      reached = record->end.count;
    }
  }

  bool fill_with_rows(Block& block) {
    const std::uint64_t left = setup_.end ? *setup_.end - records_ : kBlockRecords;
    setup_.reader->next_rows(block.rows, std::min(left, kBlockRecords), most_bytes_);
    if (block.rows.size() == 0) return false;
    block.bytes = block.rows.bytes();
    block.rows_before = std::exchange(records_, records_ + block.rows.size());
    block.last = records_ == setup_.end;
    return true;
  }

  void fill(Block& block) {
    io::RecordReader& reader = *setup_.reader;
    std::size_t passed_over = 0;
    try {
      io::check_interrupt();
      block.last = setup_.start.count == setup_.end;
      if (block.last) return;
      if (setup_.start.count != 0) seek(std::exchange(setup_.start, {}));
      if (!setup_.wanted && fill_with_rows(block)) return;
      block.records.reserve(block_records_);
      while (!block.last && block.bytes < most_bytes_ && block.records.size() < kBlockRecords) {
        auto record = reader.next();
        if (!record && setup_.end) throw DataError("the file has fewer records than it claims");
        block.last = !record || (setup_.end && record->number >= *setup_.end);
        if (!record) return;
        record->end.others = record->end.count - ++records_;
        if (setup_.wanted && !setup_.wanted(record->number)) {
          if (++passed_over % kBlockRecords == 0) io::check_interrupt();
          continue;
        }
        // An error does not wait for a reader that then has much to pass over.
        block.bytes +=
            record->error ? most_bytes_ : record->bytes.size() + footprint(record->value);
        block.records.push_back(std::move(*record));
      }
    } catch (const DataError& error) {
      const std::string place = reader.place();
      const DataError damage =
          error.at(place.empty() ? setup_.name : fmt::format("{}, {}", setup_.name, place));
      block.records.push_back({.error = std::make_exception_ptr(damage)});
      block.last = true;
    }
  }

  Setup setup_;
  std::size_t most_bytes_;         // of a block
  std::uint64_t records_ = 0;      // that the reader has passed
  std::size_t block_records_ = 0;  // in the latest block
  std::atomic<bool> closed_{false};
  std::atomic<bool> parse_{true};
  std::atomic<std::size_t> blocks_taken_{0};
  std::mutex mutex_;  // guards everything below
  std::deque<Pending<Block>> ahead_;
  std::size_t block_bytes_ = 0;
  bool finding_ = false;
  bool in_stint_ = false;
  bool ended_ = false;
};

FileFeed::FileFeed(Setup setup) : shared_(std::make_shared<Shared>(std::move(setup))) {}

FileFeed::~FileFeed() { shared_->close(); }

void FileFeed::start(bool parse) { shared_->start(parse); }

io::Record* FileFeed::next(bool parse) {
  while (taken_ == block_.records.size() && block_.rows.size() == 0) {
    if (block_.fatal) std::rethrow_exception(block_.fatal);
    if (block_.last) return nullptr;
    block_ = shared_->take(parse);
    taken_ = 0;
  }
  if (block_.rows.size() > 0) {
    bytes_ = block_.rows.next_footprint();
    row_.number = row_.end.count = ++block_.rows_before;
    row_.value = block_.rows.take();
    return &row_;
  }
  io::Record& record = block_.records[taken_++];
  // Too many files may take turns for the processor to notice that each is read in order.
  if (taken_ + 1 < block_.records.size()) {
    __builtin_prefetch(&block_.records[taken_ + 1], 1);
    __builtin_prefetch(&block_.records[taken_ + 1].bytes, 1);
    __builtin_prefetch(&block_.records[taken_ + 1].error, 1);
    __builtin_prefetch(&block_.footprints[taken_ + 1]);
  }
  bytes_ = parse && !block_.parsed ? parse_in_place(shared_->reader(), record)
                                   : block_.footprints[taken_ - 1];
  return &record;
}

}  // namespace feedline::engine
