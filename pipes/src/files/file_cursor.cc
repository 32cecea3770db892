#include "files/file_cursor.h"

#include <algorithm>
#include <deque>

#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/record_names.h"

namespace feedline::engine {
namespace {

/// `Origin::record` for the record on line `number`, as `kRecordBits` describes it.
std::uint64_t record_bits(std::uint64_t number, const io::RecordPosition& end) {
  if (number == 0) return 0;
  const std::uint64_t records = end.count - end.others;
  return records | std::min(number - records, kTooManyOtherLines) << kRecordBits;
}

std::shared_ptr<FileParty> party_for(const Context& context, const FileSet& set) {
  const auto make = [&] { return std::make_shared<FileParty>(context, set); };
  if (context.lane.count == 1) return make();
  return std::static_pointer_cast<FileParty>(join_party(context, Reread::kPossible, make));
}

/// Reads a lane's whole units, a few at a time in turn, and its shares of split units beside them.
/// It draws from each share in proportion to its weight. The lanes that share a unit therefore
/// cross it at the same pace, and can do so with one reader.
///
/// The whole units are numbered from 0 in the order in which the lane opens them. A position is a
/// flat list: how many it has opened, whose turn it is, and then for each open one its number and
/// mark. A lane with shares adds a list of its draws so far, and of each share's mark, which is
/// null at its end.
class FileCursor final : public Cursor {
 public:
  FileCursor(const Context& context, const FileSet& set)
      : context_(context),
        unsaid_others_(
            context.run().version == 1 && set.format.unit == "line" ? FileFeed::kUncounted : 0),
        party_(party_for(context, set)),
        hand_(party_->deal().hand(context.lane.index)),
        turns_(context.file_order ? set.units.interleaved(context.lane.count) : 1) {
    // The odd parts go first, so that the last ones have as many others to take turns with.
    const std::size_t odd = set.units.kind == FileUnits::Kind::kParts ? hand_.count % turns_ : 0;
    while (opened_ < std::min(hand_.count, turns_ + odd)) slots_.push_back(slot_for(opened_++));
    for (const FileParty::Share& share : party_->shares(seat_of(context))) {
      shares_.push_back({share, io::RecordPosition{party_->deal()[share.place].first}});
    }
  }

  ~FileCursor() override { party_->leave(seat_of(context_)); }

  std::optional<Sample> next() override {
    const Context::Waiting waiting(context_);
    std::optional<Sample> sample;
    advance(true, [&]() -> Sample& { return sample.emplace(); });
    return sample;
  }

  bool read(Samples& out, std::size_t most) override {
    constexpr std::size_t kAhead = 16;
    const Context::Waiting waiting(context_);
    for (std::size_t bytes = 0; most > 0 && bytes < kRunBytes; --most) {
      if (out.size() + kAhead < out.capacity())
        __builtin_prefetch(out.data() + out.size() + kAhead, 1);
      if (!advance(true, [&]() -> Sample& { return out.emplace_back(); })) return false;
      bytes += out.back().bytes();
    }
    return true;
  }

  std::uint64_t skip(std::uint64_t count) override {
    const Context::Waiting waiting(context_);
    Sample unused;
    std::uint64_t skipped = 0;
    while (skipped < count && advance(false, [&]() -> Sample& { return unused; })) ++skipped;
    return skipped;
  }

  Value save() const override {
    List position;
    position.reserve(3 + 3 * slots_.size());
    position.insert(position.end(), {opened_, turn_});
    for (const Slot& slot : slots_) {
      position.insert(position.end(), {slot.number, count_in(slot.mark), slot.mark.offset});
    }
    if (shares_.empty()) return position;
    List shared{draws_};
    for (const Share& share : shares_) {
      shared.push_back(share.mark ? count_in(*share.mark) : Value());
      shared.emplace_back(share.mark ? share.mark->offset : 0);
    }
    position.emplace_back(std::move(shared));
    return position;
  }

  void restore(const Value& position) override {
    const std::size_t others = shares_.empty() ? 2 : 3;
    const std::size_t size = position.is_sequence() ? position.as_list().size() : 0;
    const std::size_t open = (std::max(size, others) - others) / 3;
    const List& fields = fields_of(position, others + 3 * open);
    opened_ = count_of(fields[0]);
    turn_ = count_of(fields[1]);
    expect(opened_ <= hand_.count && open <= slots_.size() &&
           turn_ < std::max<std::size_t>(open, 1) && (open > 0 || opened_ == hand_.count));
    slots_.clear();
    for (std::size_t at = 2; at < 2 + 3 * open; at += 3) {
      expect(count_of(fields[at]) < opened_);
      slots_.push_back(slot_for(count_of(fields[at])));
      slots_.back().mark = mark_in(*slots_.back().unit, fields[at + 1], fields[at + 2]);
    }
    if (!shares_.empty()) restore_shares(fields_of(fields.back(), 1 + 2 * shares_.size()));
  }

 private:
  struct Slot {
    std::uint64_t number;
    const FileUnit* unit;
    io::RecordPosition mark;
    OpenUnit open{};
  };

  struct Share : FileParty::Share {
    /// None at its end.
    std::optional<io::RecordPosition> mark;
  };

  static void expect(bool fits) {
    if (!fits) throw StateError("the state is damaged: its position lies outside the files");
  }

  /// A mark's `count`, in a list with its `others` unless those go without saying.
  Value count_in(const io::RecordPosition& mark) const {
    if (mark.count == 0 || mark.others == unsaid_others_) return mark.count;
    return List{mark.count, mark.others};
  }

  io::RecordPosition mark_in(const FileUnit& unit, const Value& count, const Value& offset) const {
    io::RecordPosition mark{.offset = count_of(offset), .others = unsaid_others_};
    mark.count = count_of(count.is_sequence() ? fields_of(count, 2)[0] : count);
    if (count.is_sequence()) mark.others = count_of(count[1]);
    expect(unit.first <= mark.count && mark.count <= unit.end);
    expect(!count.is_sequence() || mark.others < mark.count);
    return mark;
  }

  void restore_shares(const List& fields) {
    draws_ = count_of(fields[0]);
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[i];
      if (fields[1 + 2 * i].is_none()) {
        end(share);
        continue;
      }
      share.mark = mark_in(party_->deal()[share.place], fields[1 + 2 * i], fields[2 + 2 * i]);
      share.fanout->restore(share.seat, *share.mark);
    }
  }

  Slot slot_for(std::uint64_t number) const {
    const FileUnit& unit = party_->deal()[hand_.first + number];
    return {number, &unit, {unit.first}};
  }

  /// Puts the next good sample where `place` says, and returns false at the end. A bad record does
  /// not use up its turn, so no position ever follows one.
  bool advance(bool parse, const auto& place) {
    if (!std::exchange(started_, true)) start(parse);
    for (;;) {
      Share* share = shares_.empty() ? nullptr : draw();
      if (share == nullptr && slots_.empty()) return false;
      if (share != nullptr ? take(*share, place) : take(slots_[turn_], parse, place)) break;
    }
    ++draws_;
    return true;
  }

  /// Counts a record, and returns whether it is good.
  bool admit(const std::exception_ptr& error, const Origin& origin) const {
    context_.run().records += context_.counts() ? 1 : 0;
    if (error) context_.reject(error, origin);
    return !error;
  }

  /// The share that the next record comes from, or null for the whole units. The points are
  /// multiples of the golden ratio, which meet each weight closely from the start.
  Share* draw() {
    std::uint64_t total = slots_.empty() ? 0 : hand_.weight;
    for (const Share& share : shares_) total += share.mark ? share.weight : 0;
    __extension__ using Wide = unsigned __int128;
    const std::uint64_t fraction = draws_ * 0x9e3779b97f4a7c15ULL;
    auto point = static_cast<std::uint64_t>((Wide{fraction} * total) >> 64U);
    for (Share& share : shares_) {
      if (!share.mark) continue;
      if (point < share.weight) return &share;
      point -= share.weight;
    }
    return nullptr;
  }

  bool take(Slot& slot, bool parse, const auto& place) {
    if (++passing_ >= slot.unit->weight) {
      passing_ = 0;
      ++passed_;
      open_ahead(parse);
    }
    io::Record* record = slot.open.feed->next(parse);
    if (record == nullptr) {
      replace_unit(parse);
      return false;
    }
    const std::uint64_t bits = record_bits(record->number, record->end);
    if (!admit(record->error, {context_.stage(), slot.unit->file, bits})) return false;
    Sample& sample = place();
    sample.value = std::move(record->value);
    sample.origin = {context_.stage(), slot.unit->file, bits};
    sample.occurrence = derive(slot.unit->file, record->number);
    sample.set_bytes(slot.open.feed->bytes());
    slot.mark = record->end;
    if (++turn_ == slots_.size()) turn_ = 0;
    return true;
  }

  bool take(Share& share, const auto& place) {
    auto turn = share.fanout->next(share.seat);
    if (!turn || turn->number == 0) end(share);
    if (!turn) return false;
    Sample& sample = turn->sample;
    sample.origin = {context_.stage(), party_->deal()[share.place].file,
                     record_bits(turn->number, turn->after)};
    if (turn->number == 0 && !share.is_first) {
      const Rereading counted_elsewhere(context_.run());
      context_.reject(sample.error, sample.origin);
      return false;
    }
    if (!admit(sample.error, sample.origin)) return false;
    sample.occurrence = derive(sample.origin.file, turn->number);
    share.mark = turn->after;
    place() = std::move(sample);
    return true;
  }

  static void end(Share& share) {
    share.mark.reset();
    share.fanout->leave(share.seat);
  }

  void start(bool parse) {
    for (const Share& share : shares_) {
      if (share.mark) share.fanout->prepare(share.seat);
    }
    for (Slot& slot : slots_) open(slot, parse);
    open_ahead(parse);
  }

  void replace_unit(bool parse) {
    passed_ = passing_ = 0;
    if (opened_ == hand_.count || slots_.size() > turns_) {
      slots_.erase(slots_.begin() + static_cast<std::ptrdiff_t>(turn_));
      if (turn_ == slots_.size()) turn_ = 0;
      return;
    }
    if (coming_.empty()) {
      open(slots_[turn_] = slot_for(opened_), parse);
    } else {
      slots_[turn_] = std::move(coming_.front());
      coming_.pop_front();
      slots_[turn_].open.buffers = party_->hold_for(*slots_[turn_].unit);
    }
    ++opened_;
    open_ahead(parse);
  }

  /// A remote file starts to arrive when it is opened.
  void open_ahead(bool parse) {
    while (opened_ + coming_.size() < hand_.count) {
      Slot slot = slot_for(opened_ + coming_.size());
      // It leaves room for the units that the other lanes must open.
      const std::size_t readers = 1 + (context_.copies() - 1) * turns_;
      if (!context_.run().budget->has_room(readers * party_->reader_bytes(*slot.unit))) return;
      if (coming_.size() >= party_->most_ahead(*slot.unit, passed_)) return;
      open(slot, parse);
      slot.open.buffers = Hold::ahead(context_.run().budget, slot.open.buffers.bytes());
      coming_.push_back(std::move(slot));
    }
  }

  void open(Slot& slot, bool parse) const {
    slot.open = party_->open(*slot.unit, slot.mark);
    slot.open.feed->start(parse);
  }

  Context context_;
  std::uint64_t unsaid_others_;  // version 1 did not count them
  std::shared_ptr<FileParty> party_;
  FileDeal::Hand hand_;
  std::size_t turns_;

  std::uint64_t opened_ = 0;
  std::vector<Slot> slots_;
  std::size_t turn_ = 0;
  bool started_ = false;
  /// The records since a unit last ended: as many as so many units weigh, and so many more.
  std::size_t passed_ = 0;
  std::uint64_t passing_ = 0;
  /// The units after those in the slots, as far as they have been opened early.
  std::deque<Slot> coming_;

  std::vector<Share> shares_;
  std::uint64_t draws_ = 0;
};

}  // namespace

CursorPtr open_files(const Context& context, const FileSet& set) {
  return std::make_unique<FileCursor>(context, set);
}

}  // namespace feedline::engine
