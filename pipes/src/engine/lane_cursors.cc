#include <algorithm>

#include "engine/cursors.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

class IndexCursor final : public Cursor {
 public:
  IndexCursor(Length length, Lane lane)
      : lane_(lane),
        count_(length.count > lane.index ? (length.count - lane.index - 1) / lane.count + 1 : 0) {}

  std::optional<Sample> next() override {
    if (taken_ >= count_) return std::nullopt;
    return Sample{lane_.index + taken_++ * lane_.count};
  }

  std::uint64_t skip(std::uint64_t count) override {
    count = std::min(count, count_ - taken_);
    taken_ += count;
    return count;
  }

  Value save() const override { return taken_; }
  void restore(const Value& position) override { taken_ = std::min(count_of(position), count_); }

 private:
  Lane lane_;
  std::uint64_t count_;
  std::uint64_t taken_ = 0;
};

const Value& anchor_tag() {
  static const Value tag("@");
  return tag;
}

/// Names a stage's sequence in one pass, whatever maps the pipe has.
std::uint64_t sequence_of(const Context& context) {
  const auto stages = std::span(context.plan().stages()).first(context.stage() + 1);
  const auto named = std::ranges::count_if(
      stages, [](const Stage& stage) { return !stage.traits().signature.empty(); });
  return derive(context.pass, static_cast<std::uint64_t>(named)) >> 40U;
}

/// Lanes stand at different places in the sequence that they share. If it gains or loses a sample
/// between two of those, the lanes' turns overlap from there on. So each position has an anchor:
/// the last sample taken, which the lanes behind it must find in the same place.
class StrideCursor final : public Cursor {
 public:
  StrideCursor(const Context& context, CursorPtr whole)
      : context_(context),
        whole_(context.run(), context.stage(), std::move(whole)),
        sequence_(sequence_of(context)),
        gap_(context.lane.index) {
    const auto& all = context.run().anchors;
    if (const auto own = all.find(sequence_); own != all.end()) anchors_ = &own->second;
  }

  std::optional<Sample> next() override {
    for (;;) {
      const auto anchor = next_anchor();
      const std::uint64_t wanted = anchor ? anchor->first - *read_ - 1 : gap_;
      const std::uint64_t skipped = whole_.skip(wanted);
      auto sample = skipped == wanted ? whole_.next() : std::nullopt;
      if (anchor && (!sample || short_identity(*sample) != anchor->second)) {
        refuse_reread(context_.run(), context_.stage());
      }
      gap_ -= skipped;
      if (!sample) {
        read_.reset();
        return sample;
      }
      if (read_) *read_ += skipped + 1;
      if (gap_-- > 0) continue;
      gap_ = context_.lane.count - 1;
      last_ = short_identity(*sample);
      return sample;
    }
  }

  Value save() const override {
    List position{gap_, whole_.mark().encode()};
    if (read_) position.emplace_back(List{anchor_tag(), sequence_, *read_, last_});
    return position;
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    gap_ = count_of(fields[0]);
    whole_.restore(Mark::decode(fields[1]));
    read_.reset();
    if (fields.size() == 2) return;
    read_ = count_of(fields_of(fields[2], 4)[2]);
    last_ = count_of(fields[2][3]);
  }

 private:
  static std::uint64_t short_identity(const Sample& sample) {
    return scramble(identity_of(sample)) >> 40U;
  }

  /// The first anchor up to this lane's next sample.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> next_anchor() const {
    if (anchors_ == nullptr || !read_) return std::nullopt;
    const auto anchor = anchors_->upper_bound(*read_);
    if (anchor == anchors_->end() || anchor->first - *read_ - 1 > gap_) return std::nullopt;
    return *anchor;
  }

  Context context_;
  Input whole_;
  std::uint64_t sequence_;
  const std::map<std::uint64_t, std::uint64_t>* anchors_ = nullptr;
  std::uint64_t gap_;
  /// How much of the whole it has read. Unknown at the end, and after a state of version 1.
  std::optional<std::uint64_t> read_ = 0;
  std::uint64_t last_ = 0;
};

}  // namespace

CursorPtr open_indexes(Length length, Lane lane) {
  return std::make_unique<IndexCursor>(length, lane);
}

CursorPtr open_stride(const Context& context, CursorPtr whole) {
  return std::make_unique<StrideCursor>(context, std::move(whole));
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
