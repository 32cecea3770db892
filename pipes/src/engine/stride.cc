// A stride reads all of a stage, and gives sample i to lane i mod the number of lanes.
//
// A lane's position is how many samples come before its next, a mark, and an anchor. Lanes stand at
// different places in the sequence. If it gains or loses a sample between two of those, the lanes'
// turns overlap from there on. So the anchor names the last sample taken, which a reader that comes
// from further behind must find in the same place.

#include <algorithm>

#include "engine/cursors.h"
#include "engine/fanout.h"
#include "feedline/core/errors.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/parts.h"

namespace feedline::engine {
namespace {

const Value& anchor_tag() {
  static const Value tag("@");
  return tag;
}

std::uint64_t short_identity(const Sample& sample) { return scramble(identity_of(sample)) >> 40U; }

/// Names a stage's sequence in one pass, whatever maps and other sources the pipe has.
std::uint64_t sequence_of(const Context& context) {
  return derive(context.pass, lasting_number(context.plan(), context.stage())) >> 40U;
}

struct StridePlace {
  /// How many samples of the whole come before it.
  std::uint64_t count = 0;
  Mark mark{};
  /// The short identity of the last of those.
  std::uint64_t last = 0;

  static StridePlace decode(const List& fields) {
    StridePlace place{.mark = Mark::decode(fields[1])};
    if (fields.size() == 2) return place;
    place.count = count_of(fields_of(fields[2], 4)[2]);
    place.last = count_of(fields[2][3]);
    return place;
  }

  Value anchor(std::uint64_t sequence) const { return List{anchor_tag(), sequence, count, last}; }
};

/// All samples of a stage, checked against the anchors that it passes.
class Whole {
 public:
  explicit Whole(const Context& context)
      : input(context.run(), context.stage(), context.open()), context_(context) {
    const auto& all = context.run().anchors;
    if (const auto own = all.find(sequence_of(context)); own != all.end()) anchors_ = &own->second;
  }

  /// The sample that follows `gap` others. It takes those that there were off `gap`.
  std::optional<Sample> next_after(std::uint64_t& gap) {
    for (;; --gap) {
      const auto anchor = next_anchor(gap);
      const std::uint64_t wanted = anchor ? anchor->first - count - 1 : gap;
      const std::uint64_t skipped = wanted == 0 ? 0 : input.skip(wanted);
      auto sample = skipped == wanted ? input.next() : std::nullopt;
      if (anchor && (!sample || short_identity(*sample) != anchor->second)) {
        refuse_reread(context_.run(), context_.stage());
      }
      gap -= skipped;
      count += skipped + (sample ? 1 : 0);
      if (!sample || gap == 0) return sample;
    }
  }

  /// For a position that does not say how many samples come before it.
  void ignore_anchors() { anchors_ = nullptr; }

  Input input;
  std::uint64_t count = 0;

 private:
  std::optional<std::pair<std::uint64_t, std::uint64_t>> next_anchor(std::uint64_t gap) const {
    if (anchors_ == nullptr) return std::nullopt;
    const auto anchor = anchors_->upper_bound(count);
    if (anchor == anchors_->end() || anchor->first - count - 1 > gap) return std::nullopt;
    return *anchor;
  }

  Context context_;
  const std::map<std::uint64_t, std::uint64_t>* anchors_ = nullptr;
};

/// A lane with a reader of its own.
class StrideCursor final : public Cursor {
 public:
  explicit StrideCursor(const Context& context)
      : whole_(context.whole(context.owner())),
        lanes_(context.lane.count),
        sequence_(sequence_of(context)),
        gap_(context.lane.index) {}

  std::optional<Sample> next() override {
    auto sample = whole_.next_after(gap_);
    anchored_ &= sample.has_value();
    if (!sample) return sample;
    detach_rows(sample->value, lanes_);
    gap_ = lanes_ - 1;
    last_ = short_identity(*sample);
    return sample;
  }

  Value save() const override {
    List position{gap_, whole_.input.mark().encode()};
    if (anchored_) position.push_back(StridePlace{whole_.count, {}, last_}.anchor(sequence_));
    return position;
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    const StridePlace place = StridePlace::decode(fields);
    gap_ = count_of(fields[0]);
    whole_.input.restore(place.mark);
    whole_.count = place.count;
    last_ = place.last;
    anchored_ = fields.size() > 2;
    if (!anchored_) whole_.ignore_anchors();
  }

 private:
  Whole whole_;
  std::uint64_t lanes_;
  std::uint64_t sequence_;
  std::uint64_t gap_;
  /// False at the end, and after a state of version 1.
  bool anchored_ = true;
  std::uint64_t last_ = 0;
};

/// A `Fanout`'s reader of the whole.
class StrideReader {
 public:
  using Place = StridePlace;

  /// Errors and drops are counted only beyond `counted`, which the readers of a party share.
  StrideReader(const Context& context, std::size_t seat, const Place& place, std::uint64_t& counted)
      : context_(context), whole_(context.whole(lane_in(context, seat))), counted_(counted) {
    whole_.count = place.count;
    try {
      whole_.input.restore(place.mark);
    } catch (const TypeError& wrong) {
      throw StateError(std::string("a position in the state is damaged: ") + wrong.what());
    }
  }

  template <class Wants>
  std::optional<Turn<Place>> next(const Wants& wants) {
    const std::uint64_t world = context_.run().world;
    std::uint64_t gap = 0;
    std::uint64_t lane = whole_.count % context_.lane.count;
    for (; lane % world != context_.lane.index % world || !wants(lane / world, passed() + gap + 1);
         ++gap) {
      // The lane that asks may stand far ahead, so this looks at one round at a time.
      if (gap == context_.lane.count && !read_after(std::exchange(gap, 0) - 1)) return std::nullopt;
      if (++lane == context_.lane.count) lane = 0;
    }
    auto sample = read_after(gap);
    if (!sample) return std::nullopt;
    const std::uint64_t stale = std::min(1 + whole_.count / kStaleShare, kMostStale);
    detach_rows(sample->value, world);
    Place after{whole_.count, whole_.input.mark(stale), short_identity(*sample)};
    return Turn<Place>{whole_.count, lane / world, std::move(after), std::move(*sample)};
  }

  std::uint64_t passed() const noexcept { return whole_.count; }

 private:
  /// Asking for a position takes time and may call the user. So a resume reads a few samples again:
  /// up to one in so many of those before it, and no more than that many.
  static constexpr std::uint64_t kStaleShare = 32;
  static constexpr std::uint64_t kMostStale = 256;

  std::optional<Sample> read_after(std::uint64_t gap) {
    const Rereading rereading(context_.run(), whole_.count + gap < counted_);
    auto sample = whole_.next_after(gap);
    counted_ = std::max(counted_, whole_.count);
    return sample;
  }

  Context context_;
  Whole whole_;
  std::uint64_t& counted_;
};

/// A user's iterable is read once. So is a `Naming` stage, whose state in a lane may hold its
/// start.
Reread reread_of(const Plan& plan, StageId id) {
  const Stage& stage = plan[id];
  const bool once = (stage.inputs.empty() && stage.traits().runs_reader()) ||
                    stage.find<Naming>() != nullptr ||
                    std::ranges::any_of(stage.inputs, [&](StageId input) {
                      return !plan[input].indexed && reread_of(plan, input) == Reread::kImpossible;
                    });
  return once ? Reread::kImpossible : Reread::kPossible;
}

struct StrideParty final : Party {
  StrideParty(const Context& context, Reread reread)
      : sequence(sequence_of(context)),
        fanout(context, reread, context.run().lanes_here, {},
               [this, context](const StridePlace& place, std::size_t seat) {
                 return std::make_unique<StrideReader>(context, seat, place, counted);
               }) {}

  void leave(std::size_t seat) noexcept override { fanout.leave(seat); }

  std::uint64_t sequence;
  std::uint64_t counted = 0;
  Fanout<StrideReader> fanout;
};

/// A lane that shares its reader with the rank's other lanes.
class SharedStrideCursor final : public Cursor {
 public:
  SharedStrideCursor(const Context& context, Reread reread)
      : lane_(context.lane),
        seat_(seat_of(context)),
        party_(std::static_pointer_cast<StrideParty>(join_party(
            context, reread, [&] { return std::make_shared<StrideParty>(context, reread); }))) {}

  ~SharedStrideCursor() override { party_->leave(seat_); }

  std::optional<Sample> next() override {
    auto turn = ended_ ? std::nullopt : party_->fanout.next(seat_);
    if (!turn) return std::nullopt;
    place_ = std::move(turn->after);
    return std::move(turn->sample);
  }

  Value save() const override {
    const std::uint64_t gap =
        (lane_.index + lane_.count - place_.count % lane_.count) % lane_.count;
    List position{gap, place_.mark.encode()};
    if (!ended_) position.push_back(place_.anchor(party_->sequence));
    return position;
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    place_ = StridePlace::decode(fields);
    ended_ = fields.size() == 2;
    if (ended_) return party_->leave(seat_);
    party_->fanout.restore(seat_, place_);
    if (lane_.index == 0) party_->counted = place_.count;
  }

 private:
  Lane lane_;
  std::size_t seat_;
  std::shared_ptr<StrideParty> party_;
  StridePlace place_;
  /// Restored from a position without an anchor.
  bool ended_ = false;
};

}  // namespace

CursorPtr open_stride(const Context& context) {
  // Positions of version 1 have no anchors, so nothing says which of them comes first.
  if (context.run().lanes_here == 1 || context.run().version == 1) {
    return std::make_unique<StrideCursor>(context);
  }
  return std::make_unique<SharedStrideCursor>(context, reread_of(context.plan(), context.stage()));
}

void note_anchors(EpochRun& run, const Value& position) {
  if (!position.is_sequence()) return;
  const List& fields = position.as_list();
  const auto is_int = [](const Value& field) { return field.is(Value::Kind::kInt); };
  if (fields.size() == 4 && fields[0] == anchor_tag() &&
      std::all_of(fields.begin() + 1, fields.end(), is_int)) {
    run.anchors[count_of(fields[1])][count_of(fields[2])] = count_of(fields[3]);
  }
  for (const Value& field : fields) note_anchors(run, field);
}

}  // namespace feedline::engine
