#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/fanout.h"
#include "files/file_deal.h"
#include "files/file_feed.h"

namespace feedline::engine {

/// A stream's files, and how they are read. All of it outlives the cursors.
struct FileSet {
  const std::vector<io::FileInfo>& files;
  const FileFormat& format;
  const FileUnits& units;
};

/// A feed, and the count of its reader's buffers.
struct OpenUnit {
  std::unique_ptr<FileFeed> feed{};
  Hold buffers{};
};

/// The lanes of a rank in one pass over a stream of files: their deal, and one `Fanout` for each
/// unit that is split.
class FileParty final : public Party {
 public:
  class SplitReader;

  /// One lane's seat at a split unit.
  struct Share {
    Fanout<SplitReader>* fanout;
    std::size_t seat;
    /// The unit's, in the deal.
    std::size_t place;
    std::uint64_t weight;
    /// Whether it is the one lane of the job that counts damage to the unit.
    bool is_first;
  };

  /// A `Fanout`'s reader of one unit. Only the records of this rank's lanes are parsed.
  class SplitReader {
   public:
    using Place = io::RecordPosition;
    /// The seat of a record's lane, if that is on this rank.
    using SeatOf = std::function<std::optional<std::size_t>(std::uint64_t number)>;

    /// The rank has about one of the unit's records in `one_in`.
    SplitReader(OpenUnit unit, SeatOf seat_of, std::size_t one_in, std::uint64_t passed)
        : unit_(std::move(unit)), seat_of_(std::move(seat_of)), one_in_(one_in), passed_(passed) {}

    template <class Wants>
    std::optional<Turn<Place>> next(const Wants& wants) {
      while (io::Record* record = next_record()) {
        Turn<Place> turn{record->number, *seat_of_(record->number), record->end};
        if (!wants(turn.seat, turn.number)) continue;
        turn.sample = {.value = std::move(record->value), .error = record->error};
        turn.sample.set_bytes(unit_.feed->bytes());
        return turn;
      }
      if (!damage_) return std::nullopt;
      return Turn<Place>{.sample = {.error = damage_}};
    }

    std::uint64_t passed() const noexcept { return passed_; }

   private:
    io::Record* next_record();

    OpenUnit unit_;
    SeatOf seat_of_;
    std::size_t one_in_;
    std::uint64_t passed_;
    std::exception_ptr damage_;
  };

  FileParty(const Context& context, const FileSet& set);

  const FileDeal& deal() const noexcept { return deal_; }
  const std::vector<Share>& shares(std::size_t seat) const { return shares_[seat]; }

  /// Opens `unit` at `start`. If `wanted` is set, the feed has only the records that it accepts.
  OpenUnit open(const FileUnit& unit, io::RecordPosition start,
                FileFeed::Filter wanted = nullptr) const;

  /// About how much memory the reader of `unit` takes.
  std::size_t reader_bytes(const FileUnit& unit) const;

  /// Counts that memory for a unit whose turn has come. Throws OverBudget.
  Hold hold_for(const FileUnit& unit) const;

  /// How many units a lane may open before their turn, where the next one is `unit`. It has read
  /// as many records as `passed` units have since one last ended.
  std::size_t most_ahead(const FileUnit& unit, std::size_t passed) const;

  void leave(std::size_t seat) noexcept override;

 private:
  void seat_sharers(std::size_t place);

  Context context_;
  FileSet set_;
  FileDeal deal_;
  std::size_t threads_;
  /// How many units the rank reads side by side.
  std::size_t side_by_side_ = 0;
  std::map<std::size_t, std::unique_ptr<Fanout<SplitReader>>> fanouts_;  // by place
  std::vector<std::vector<Share>> shares_;                               // by seat
};

}  // namespace feedline::engine
