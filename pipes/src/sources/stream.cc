#include <algorithm>
#include <atomic>
#include <deque>

#include "feedline/pipes/sources.h"
#include "operators/operator.h"
#include "sources/checked_reader.h"

namespace feedline {
namespace {

using namespace engine;

/// One reader for all of a rank's cursors of the source, so that it runs once. It keeps each item
/// until every lane has passed it. Only an epoch of version 1 has a cursor for each lane.
class Tee {
 public:
  Tee(const Context& context, StreamSource source, std::uint64_t opening)
      : reader_(context, std::move(source), derive(context.pass, opening)),
        lanes_(context.copies()) {}

  std::size_t join() {
    positions_.push_back(0);
    starts_.emplace_back();
    return positions_.size() - 1;
  }

  void leave(std::size_t lane) { positions_[lane] = kGone; }

  void restore(std::size_t lane, const Value& position) {
    const List& fields = fields_of(position, 3, 1);
    positions_[lane] = count_of(fields[0]);
    if (reader_.is_open()) return;
    starts_[lane] = {count_of(fields[1]), fields[2], trail_in(fields, 3, count_of(fields[1]))};
  }

  /// A position names a start, and the items that have been read since. The start is some items
  /// old, so that a resume can see whether it leads to the same ones.
  Value save(std::size_t lane) {
    ReaderStart& start = starts_[lane];
    if (!reader_.is_open()) {
      return with_trail({positions_[lane], start.index, start.saved}, start.items);
    }
    if (reader_.end() != (history_.empty() ? 0 : history_.back().index)) {
      if (auto latest = reader_.save()) history_.push_back(std::move(*latest));
    }
    for (const ReaderStart& known : history_) {
      if (known.index > start.index && is_usable(known, positions_[lane])) start = known;
    }
    return with_trail({positions_[lane], start.index, start.saved},
                      reader_.items().since(start.items));
  }

  /// The lane's next item. It is a copy if it is `wanted` and other lanes may see it too.
  std::optional<Sample> next(std::size_t lane, bool wanted) {
    if (!reader_.is_open()) open();
    const std::uint64_t index = positions_[lane];
    if (index < reader_.first()) {
      throw StateError("the lanes in the state are too far apart to share one iterator");
    }
    while (reader_.end() <= index && reader_.read()) forget();
    if (reader_.end() < index)
      throw StateError("the iterator ends before the position in the state");
    if (reader_.end() == index) return std::nullopt;
    Sample sample = reader_[index];
    if (wanted && lanes_ > 1) sample.value = deep_copy(sample.value);
    ++positions_[lane];
    forget();
    return sample;
  }

 private:
  static constexpr std::uint64_t kGone = ~std::uint64_t{0};

  bool is_usable(const ReaderStart& start, std::uint64_t position) const {
    return start.index <= position && start.index + kEnoughToCompare <= reader_.end();
  }

  /// A lane that has yet to join will need every item.
  void open() {
    const bool all = positions_.size() == lanes_;
    const ReaderStart from =
        all ? *std::ranges::min_element(starts_, {}, &ReaderStart::index) : ReaderStart{};
    reader_.open(from, starts_, all ? std::ranges::min(positions_) : 0,
                 std::ranges::any_of(positions_, [](auto at) { return at > 0 && at != kGone; }));
  }

  void forget() {
    if (positions_.size() < lanes_) return;
    const std::uint64_t slowest = std::ranges::min(positions_);
    reader_.release_before(slowest);
    while (history_.size() > 1 && is_usable(history_[1], slowest)) history_.pop_front();
  }

  CheckedReader reader_;
  std::uint64_t lanes_;
  std::deque<ReaderStart> history_;
  std::vector<std::uint64_t> positions_;
  std::vector<ReaderStart> starts_;
};

class StreamCursor final : public Cursor {
 public:
  StreamCursor(const Context& context, const StreamSource& source) {
    // Each lane's nth opening of this stage shares a reader with the others' nth. A lane on its own
    // keeps no count of a cycle's later passes, which may be endless.
    EpochRun& run = context.run();
    const bool alone = context.copies() == 1;
    const std::uint64_t opening =
        alone && context.pass != 0
            ? 0
            : run.openings[{context.stage(), context.pass, alone ? 0 : context.owner()}]++;
    const auto shared = run.shared.try_emplace({context.stage(), context.pass, opening}).first;
    if (!shared->second) shared->second = std::make_shared<Tee>(context, source, opening);
    tee_ = std::static_pointer_cast<Tee>(shared->second);
    lane_ = tee_->join();
    if (lane_ + 1 == context.copies()) run.shared.erase(shared);
  }

  ~StreamCursor() override { tee_->leave(lane_); }

  std::optional<Sample> next() override { return tee_->next(lane_, true); }

  std::uint64_t skip(std::uint64_t count) override {
    std::uint64_t skipped = 0;
    while (skipped < count && tee_->next(lane_, false)) ++skipped;
    return skipped;
  }
  Value save() const override { return tee_->save(lane_); }

  void restore(const Value& position) override { tee_->restore(lane_, position); }

 private:
  std::shared_ptr<Tee> tee_;
  std::size_t lane_ = 0;
};

}  // namespace

Pipe stream(SourceFactory make_reader, StreamOptions options) {
  if (!make_reader) throw std::invalid_argument("stream needs a function");
  const auto touched = options.repeatable ? nullptr : std::make_shared<std::atomic<bool>>(false);
  return make_stream(
      {.name = std::move(options.name),
       .relation = Relation::kSource,
       .signature = options.sharded ? "sharded stream" : "stream",
       .kind = kind::Source{.own_share = options.sharded, .one_shot = !options.repeatable},
       .randomness = Randomness::kUser,
       .user_code = UserCode::kReader},
      {}, [source = StreamSource{std::move(make_reader), touched}](const Context& context) {
        return std::make_unique<StreamCursor>(context, source);
      });
}

}  // namespace feedline
