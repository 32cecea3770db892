#include <algorithm>
#include <atomic>

#include "feedline/core/log.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/gates.h"
#include "operators/columns.h"
#include "operators/operator.h"
#include "operators/packing/best_fit.h"
#include "operators/packing/document.h"
#include "operators/packing/packed_columns.h"

namespace feedline {
namespace {

using namespace engine;

/// What both modes share. A position is the number of rows made, the place of the first document
/// that is still held, and how much of what is held has been used.
class PackCursor : public Cursor {
 public:
  PackCursor(const Context& context, std::uint64_t seq_len, const PackOptions& options,
             std::atomic<bool>& warned)
      : context(context), input(context), seq_len(seq_len), options(options), warned_(warned) {}

  Value save() const final {
    if (used == 0) return List{rows_made_, used, input.mark().encode()};
    return with_trail({rows_made_, used, held_from.encode()}, held_trail_);
  }

  void restore(const Value& position) final {
    const List& fields = fields_of(position, 3, 1);
    held_trail_ = trail_in(fields, 3);
    rows_made_ = count_of(fields[0]);
    used = count_of(fields[1]);
    held_from = Mark::decode(fields[2]);
    input.restore(held_from);
  }

 protected:
  struct Held {
    Document document;
    /// Without its value.
    Sample sample;
  };

  /// The next document with any tokens to pack.
  std::optional<Held> read() {
    while (auto sample = input.next()) {
      try {
        const Value fields = unpacked(std::exchange(sample->value, {}));
        Document document(fields, options);
        warn_of_lost_labels(fields);
        if (document.size() == 0) continue;
        if (document.size() > seq_len && options.overlong != Overlong::kSplit) {
          context.count_dropped(1);
          if (options.overlong == Overlong::kDrop) continue;
          document.truncate(seq_len);
        }
        return Held{std::move(document), std::move(*sample)};
      } catch (const DataError&) {
        context.reject(std::current_exception(), sample->origin);
      }
    }
    return std::nullopt;
  }

  /// Notes what is held from now on. At a resume, it must be what was held before.
  void hold(std::span<const Held> documents) {
    Makeup all;
    for (const Held& held : documents) add_part(all, held.sample, held.document.size());
    Retrace found;
    found.add({.makeup = all});
    if (used > 0) check_reread(context.run(), context.stage(), found, held_trail_);
    held_trail_ = found.trail();
  }

  /// Adds a piece of `held` to the row that is being made.
  void add(PackedRow& row, const Held& held, std::uint64_t first, std::uint64_t size) {
    if (row.empty()) row_ = {};
    add_part(row_.makeup, held.sample, first + (size << 32U));
    // An excluded document that was held at the resume keeps its room, so that no other row moves.
    const bool omits = context.run().gates && context.run().gates->omits(context, held.sample);
    (omits ? omitted_ : parts_).push_back(held.sample.provenance());
    omits ? row.leave_unused(size) : row.add(held.document, first, size);
  }

  Sample finish(PackedRow row) {
    row_.value = std::move(row).finish();
    row_.occurrence = occurrence_in(context.lane, rows_made_++);
    row_.lineage = Lineage(Lineage::Kind::kBlend, parts_.empty() ? omitted_ : parts_);
    row_.origin = row_.lineage.parts().front().origin;
    parts_.clear();
    omitted_.clear();
    row_.weigh();
    return std::move(row_);
  }

  [[noreturn]] static void changed() {
    throw StateError(
        "pack finds fewer tokens than the state has used, so the data or the tokenizer has "
        "changed");
  }

  Context context;
  Input input;
  std::uint64_t seq_len;
  const PackOptions& options;
  Mark held_from;
  std::uint64_t used = 0;

 private:
  void warn_of_lost_labels(const Value& fields) {
    if (warned_) return;
    const std::string warning = lost_labels(fields, options);
    if (!warning.empty() && !warned_.exchange(true)) warn(warning);
  }

  /// Shared by all lanes and epochs.
  std::atomic<bool>& warned_;
  std::uint64_t rows_made_ = 0;
  Sample row_;
  /// The row's documents. A row that has only omitted ones goes by those, so a gate removes it.
  std::vector<Provenance> parts_;
  std::vector<Provenance> omitted_;
  Trail held_trail_;
};

/// Holds one document, of which `used` counts tokens.
class ConcatenatingCursor final : public PackCursor {
 public:
  using PackCursor::PackCursor;

  std::optional<Sample> next() override {
    PackedRow row(seq_len, options);
    while (row.room() > 0 && (held_ || take())) {
      const std::uint64_t size = std::min(row.room(), held_->document.size() - used);
      add(row, *held_, used, size);
      used += size;
      if (used == held_->document.size()) {
        held_.reset();
        used = 0;
      }
    }
    if (row.empty()) return std::nullopt;
    return finish(std::move(row));
  }

 private:
  /// Asking the input for its position costs more than copying a short document.
  static constexpr std::uint64_t kStale = 32;

  bool take() {
    const Rereading rereading(context.run(), used > 0);
    held_from = input.mark(kStale);
    held_ = read();
    if (used > 0 && (!held_ || held_->document.size() <= used)) changed();
    if (held_) hold({&*held_, 1});
    return held_.has_value();
  }

  std::optional<Held> held_;
};

/// Holds a block of documents, of which `used` counts rows.
class BestFitCursor final : public PackCursor {
 public:
  using PackCursor::PackCursor;

  std::optional<Sample> next() override {
    if (rows_.empty()) take();
    if (rows_.empty()) return std::nullopt;
    PackedRow row(seq_len, options);
    for (const Excerpt& piece : rows_[used]) {
      add(row, held_[piece.document], piece.first, piece.size);
    }
    if (++used == rows_.size()) {
      held_.clear();
      memory_.set(0);
      rows_.clear();
      used = 0;
    }
    return finish(std::move(row));
  }

 private:
  void take() {
    const Rereading rereading(context.run(), used > 0, true);
    held_from = input.mark();
    std::vector<std::uint64_t> sizes;
    const std::uint64_t budget = seq_len * static_cast<std::uint64_t>(options.buffer_size);
    for (std::uint64_t tokens = 0; tokens < budget; tokens += sizes.back()) {
      auto next = read();
      if (!next) break;
      sizes.push_back(next->document.size());
      memory_.add(sizeof(Held) + next->document.footprint());
      held_.push_back(std::move(*next));
    }
    rows_ = best_fit(sizes, seq_len);
    if (used > 0 && rows_.size() <= used) changed();
    hold(held_);
  }

  std::vector<Held> held_;
  std::vector<Excerpts> rows_;
  Hold memory_ = context.hold("Lower its buffer_size, or the number of lanes.");
};

}  // namespace

Pipe Pipe::pack(std::int64_t seq_len, const PackOptions& options) const {
  const std::uint64_t length = at_least(1, seq_len, "seq_len");
  if (at_least(1, options.buffer_size, "buffer_size") > Length::kMax / 8 / length) {
    throw std::invalid_argument("seq_len times buffer_size is more tokens than memory can hold");
  }
  if (Columns(options.input_col).several()) throw std::invalid_argument("pack takes one input_col");
  check_packed_columns(options);
  const bool fits = options.mode == PackMode::kBestFit;
  const char* overlong = options.overlong == Overlong::kTruncate ? ", truncate"
                         : options.overlong == Overlong::kDrop   ? ", drop"
                                                                 : "";
  const std::string signature =
      fmt::format("pack({}{}{}{})", length, options.eos ? ", eos" : "",
                  fits ? fmt::format(", best fit of {}", options.buffer_size) : "", overlong);
  const auto warned = std::make_shared<std::atomic<bool>>();
  const auto open = [fits, length, options, warned](const Context& context) -> CursorPtr {
    if (fits) return std::make_unique<BestFitCursor>(context, length, options, *warned);
    return std::make_unique<ConcatenatingCursor>(context, length, options, *warned);
  };
  return make_stream({.name = "pack",
                      .relation = Relation::kOpaque,
                      .signature = signature,
                      .length = node_->length().blurred()},
                     {node_}, open);
}

}  // namespace feedline
