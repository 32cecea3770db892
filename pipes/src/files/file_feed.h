#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/records.h"
#include "feedline/pipes/internal/budget.h"
#include "feedline/pipes/internal/cancellation.h"

namespace feedline::engine {

/// One open file's records, read ahead in blocks. One posted call at a time finds the records of a
/// block. It or a later one parses them, perhaps while another finds the next. None of them waits
/// for another.
class FileFeed {
 public:
  /// As `others` in the start: the feed reads the file up to there again, to count its records.
  static constexpr std::uint64_t kUncounted = ~std::uint64_t{0};

  using Post = std::function<void(std::function<void()>)>;
  using Filter = std::function<bool(std::uint64_t record_number)>;

  struct Setup {
    io::RecordReaderPtr reader;
    /// For errors.
    std::string name;
    io::RecordPosition start{};
    /// For a part of a file: the number of its last record.
    std::optional<std::uint64_t> end{};
    /// If set, the records that it refuses are passed over unparsed. Any thread calls it.
    Filter wanted{};
    /// Never runs its work before it returns. Without one, `next` does all the reading.
    Post post{};
    /// How many blocks to keep ahead, and how many more to read in one go once fewer are left.
    std::size_t depth = 1;
    std::size_t stint = 0;
    /// Whether the next block is found while one is parsed. That lets a file use several threads,
    /// but moves its decoder from core to core, away from what it has in the cache.
    bool overlaps = true;
    /// Whether the first bytes take a while to come. `next` then waits for them itself, since a
    /// posted call would keep a thread from other work.
    bool distant = false;
    CancellationPtr cancellation;
    BudgetPtr budget;
    /// How many files share the budget.
    std::size_t sharers = 1;
    /// As in `FileFormat`. Such a reader's records lie in its own memory, so a block may have more.
    std::size_t reader_bytes = 0;
  };

  explicit FileFeed(Setup setup);

  /// Abandons the posted work without waiting for it.
  ~FileFeed();
  FileFeed(const FileFeed&) = delete;
  FileFeed& operator=(const FileFeed&) = delete;

  /// Starts reading ahead before the first `next`.
  void start(bool parse);

  /// The next record, which lasts until the next call, or null at the end. If `parse`, it has its
  /// sample in `value`, or an error. Damage to the file comes as a last record with an error.
  /// In its `end`, `count - others` is its number among the records, from 1. Throws Cancelled.
  io::Record* next(bool parse);

  /// The footprint of the last record's value, if that was parsed.
  std::size_t bytes() const { return bytes_; }

 private:
  struct Block {
    std::vector<io::Record> records;
    std::size_t bytes = 0;
    bool parsed = false;
    bool last = false;
    /// Set if something other than the data is at fault. It follows the records.
    std::exception_ptr fatal;
    std::vector<std::size_t> footprints{};
    Hold hold{};
    /// A table's block has these in place of `records`. So many records come before the next one.
    RowRun rows{};
    std::uint64_t rows_before = 0;
  };
  class Shared;

  std::shared_ptr<Shared> shared_;
  Block block_;
  std::size_t taken_ = 0;
  std::size_t bytes_ = 0;
  io::Record row_;
};

}  // namespace feedline::engine
