// After a change of seq_len, rows of the old length may still reach a lane's end: those that a
// shuffle held, the rest of a best-fit block, or those that another lane had read past. This
// packs their segments into rows of the new length.

#include <algorithm>
#include <span>

#include "feedline/core/object.h"
#include "feedline/pipes/internal/gates.h"
#include "operators/eras.h"
#include "operators/operator.h"
#include "operators/packing/pack.h"
#include "operators/packing/row_maker.h"

namespace feedline::engine {
namespace {

struct RepackingPosition {
  static RepackingPosition decode(const Value& position) {
    const List& fields = fields_of(position, 6);
    return {fields[1], count_of(fields[2]), Mark::decode(fields[3]), fields[4].as_list(),
            count_of(fields[5])};
  }

  Value encode() const {
    return List{reform_tag(), seq_len, used, mark.encode(), delivered, tokens};
  }

  Value seq_len{};
  /// How many tokens of the row at `mark` have been packed again.
  std::uint64_t used = 0;
  Mark mark{};
  /// Rows that were delivered from there on, as pairs of their number and their seq_len.
  List delivered{};
  /// How many tokens the row at `mark` has, if any are used.
  std::uint64_t tokens = 0;
};

/// The segments of a packed row. Nothing for other samples, which a mix may add.
std::optional<Tensor> segments_of(const Value& sample) {
  const Value fields = unpacked(sample);
  if (!fields.is(Value::Kind::kDict) || fields.as_dict().find("tokens") == nullptr) return {};
  const Value* segments = fields.as_dict().find("segments");
  if (segments == nullptr) return {};
  const Value plain = unpacked(*segments);
  if (!plain.is(Value::Kind::kTensor) || plain.as_tensor().dtype() != DType::kInt64) return {};
  return plain.as_tensor().contiguous();
}

class RepackingCursor final : public Cursor {
 public:
  RepackingCursor(const Context& context, const Packing& packing, CursorPtr lane)
      : context_(context),
        seq_len_(packing.seq_len),
        options_(packing.options),
        gates_(context.run().gates.get()),
        input_(context.run(), context.stage(), std::move(lane)) {
    options_.input_col = "tokens";
    options_.eos.reset();
    if (gates_ != nullptr) gates_->add_reformer();
  }

  std::optional<Sample> next() override {
    for (const Value& stretch : std::exchange(delivered_, {})) {
      const Rereading rereading(context_.run());
      const List& fields = fields_of(stretch, 2);
      for (std::uint64_t left = count_of(fields[0]); left > 0; --left) {
        if (!next_row(size_in(fields[1], seq_len_)))
          refuse_reread(context_.run(), context_.stage());
      }
    }
    return next_row(seq_len_);
  }

  Value save() const override {
    return RepackingPosition{seq_len_, used_, held_ ? held_from_ : input_.mark(), delivered_,
                             used_ > 0 ? tokens_ : 0}
        .encode();
  }

  void restore(const Value& encoded) override {
    RepackingPosition position = RepackingPosition::decode(encoded);
    used_ = position.used;
    tokens_ = position.tokens;
    delivered_ = std::move(position.delivered);
    input_.restore(position.mark);
  }

 private:
  /// As in the cursor that concatenates.
  static constexpr std::uint64_t kStale = 32;

  bool take() {
    const Rereading rereading(context_.run(), used_ > 0);
    held_from_ = input_.mark(kStale);
    held_ = input_.next();
    segments_ = held_ ? segments_of(held_->value) : std::nullopt;
    const auto is_token = [](std::int64_t segment) { return segment != 0; };
    const std::uint64_t expected = std::exchange(
        tokens_,
        segments_ ? std::ranges::count_if(segments_->values<std::int64_t>(), is_token) : 0);
    if (used_ > 0 && (tokens_ != expected || tokens_ <= used_)) {
      refuse_reread(context_.run(), context_.stage());
    }
    return held_.has_value();
  }

  bool omits(const Provenance& document) const {
    return gates_ != nullptr && gates_->omits(context_, document);
  }

  std::optional<Sample> next_row(std::uint64_t seq_len) {
    for (;;) {
      auto row = make(seq_len);
      if (!row || gates_ == nullptr || gates_->admits_reformed(context_, *row)) return row;
    }
  }

  /// The held sample, which needs no other form, without its excluded documents.
  Sample pass_on(std::uint64_t seq_len) {
    const auto is_omitted = [&](const Provenance& document) { return omits(document); };
    if (!segments_ || std::ranges::none_of(held_->lineage.parts(), is_omitted)) {
      return *std::exchange(held_, std::nullopt);
    }
    const Sample whole = *held_;
    RowMaker row(seq_len, options_);
    add_segments(row, seq_len);
    Sample rest = std::move(row).finish(whole.occurrence);
    rest.makeup = whole.makeup;
    rest.receipt = whole.receipt;
    return rest;
  }

  std::optional<Sample> make(std::uint64_t seq_len) {
    std::optional<RowMaker> row;
    std::uint64_t occurrence = 0;
    while ((!row || row->room() > 0) && (held_ || take())) {
      if (!segments_ || (used_ == 0 && segments_->size() == seq_len)) {
        if (row && !row->empty()) break;
        return pass_on(seq_len);
      }
      if (tokens_ == 0) {
        held_.reset();
        continue;
      }
      if (!row || row->empty()) {
        row.emplace(seq_len, options_);
        occurrence = derive(held_->occurrence, used_);
      }
      if (!add_segments(*row, seq_len)) break;
    }
    if (!row || row->empty()) return std::nullopt;
    return std::move(*row).finish(occurrence);
  }

  /// How many tokens of a segment `overlong` leaves. Only under best fit is that a whole document.
  std::uint64_t kept_of(std::uint64_t size, std::uint64_t seq_len) const {
    if (size <= seq_len || options_.mode != PackMode::kBestFit) return size;
    if (options_.overlong == Overlong::kSplit) return size;
    return options_.overlong == Overlong::kTruncate ? seq_len : 0;
  }

  /// Returns whether the held row is used up.
  bool add_segments(RowMaker& row, std::uint64_t seq_len) {
    Sample old = *held_;
    const Value fields = unpacked(std::exchange(old.value, {}));
    const HeldDocument held(Document(fields, options_), std::move(old));
    const std::span<const std::int64_t> segments = segments_->values<std::int64_t>();
    while (used_ < std::min<std::uint64_t>(segments.size(), held.document.size()) &&
           segments[used_] != 0) {
      std::uint64_t size = 1;
      while (used_ + size < segments.size() && segments[used_ + size] == segments[used_]) ++size;
      const std::uint64_t kept = kept_of(size, seq_len);
      const bool stays_whole = options_.mode == PackMode::kBestFit && kept <= seq_len;
      if (row.room() == 0 || (stays_whole && kept > row.room())) return false;
      const std::uint64_t fitting = std::min(kept, row.room());
      const auto parts = held.sample.lineage.parts();
      const auto part = static_cast<std::size_t>(segments[used_] - 1);
      const Provenance from = part < parts.size() ? parts[part] : held.sample.provenance();
      // An excluded document keeps its room, so that no other row moves.
      if (omits(from)) {
        row.omit(held, used_, fitting, from);
      } else {
        if (kept < size) context_.count_dropped(1);
        if (kept > 0) row.add_again(held, used_, fitting, from);
      }
      used_ += fitting + (size - kept);
    }
    held_.reset();
    used_ = 0;
    return true;
  }

  Context context_;
  std::uint64_t seq_len_;
  PackOptions options_;
  Gates* gates_;
  Input input_;
  List delivered_;
  std::optional<Sample> held_;
  std::optional<Tensor> segments_;
  Mark held_from_;
  std::uint64_t used_ = 0;
  std::uint64_t tokens_ = 0;
};

}  // namespace

CursorPtr open_repacking(const Context& context, const Packing& packing, CursorPtr lane) {
  return std::make_unique<RepackingCursor>(context, packing, std::move(lane));
}

Value repacking_position(const Mark& mark, std::uint64_t seq_len) {
  if (!is_reformed(mark.from)) return RepackingPosition{.seq_len = seq_len, .mark = mark}.encode();
  RepackingPosition position = RepackingPosition::decode(mark.from);
  if (mark.skip > 0) position.delivered.emplace_back(List{mark.skip, position.seq_len});
  position.seq_len = seq_len;
  return position.encode();
}

}  // namespace feedline::engine
