#include "operators/packing/pack.h"

#include <algorithm>

#include "feedline/core/log.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/gates.h"
#include "operators/eras.h"
#include "operators/operator.h"
#include "operators/packing/best_fit.h"
#include "operators/packing/packed_columns.h"
#include "operators/packing/row_maker.h"

namespace feedline::engine {
namespace {

/// What both modes share. A position is the number of rows made, the place of the first document
/// that is still held, and how much of what is held has been used.
class PackCursor : public Cursor {
 public:
  PackCursor(const Context& context, const Packing& packing)
      : context(context),
        input(context),
        options(packing.options),
        packing_(packing),
        eras_(Eras::of(context)) {}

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
    eras_.forget_before(context, first_row());
  }

 protected:
  /// Sets `seq_len` for the next row, or for its block.
  void choose_length() { seq_len = eras_.size_at(context, first_row()); }

  /// The next document with any tokens to pack.
  std::optional<HeldDocument> read_document() {
    while (auto sample = input.next()) {
      try {
        const Value fields = unpacked(std::exchange(sample->value, {}));
        Document document(fields, options);
        warn_of_lost_labels(fields);
        if (document.size() > seq_len && options.overlong != Overlong::kSplit) {
          context.count_dropped(1);
          if (options.overlong == Overlong::kDrop) continue;
          document.truncate(seq_len);
        }
        HeldDocument held(std::move(document), std::move(*sample));
        if (held.size > 0) return held;
      } catch (const DataError&) {
        context.reject(std::current_exception(), sample->origin);
      }
    }
    return std::nullopt;
  }

  /// Notes what is held from now on. At a resume, it must be what was held before.
  void hold(std::span<const HeldDocument> documents) {
    Makeup all;
    for (const HeldDocument& held : documents) add_part(all, held.sample, held.size);
    Retrace found;
    found.add({.makeup = all});
    if (used > 0) check_reread(context.run(), context.stage(), found, held_trail_);
    held_trail_ = found.trail();
  }

  void add(RowMaker& row, const HeldDocument& held, std::uint64_t first, std::uint64_t size) {
    // An excluded document that was held at the resume keeps its room, so that no other row moves.
    Gates* gates = context.run().gates.get();
    const bool omits =
        gates && !gates->has_reformer() && gates->omits(context, held.sample.provenance());
    omits ? row.omit(held, first, size, held.sample.provenance()) : row.add(held, first, size);
  }

  Sample finish(RowMaker row) {
    return std::move(row).finish(occurrence_in(context.lane, rows_made_++));
  }

  [[noreturn]] static void changed() {
    throw StateError(
        "pack finds fewer tokens than the state has used, so the data or the tokenizer has "
        "changed");
  }

  Context context;
  Input input;
  std::uint64_t seq_len = 0;
  const PackOptions& options;
  Mark held_from;
  std::uint64_t used = 0;

 private:
  void warn_of_lost_labels(const Value& fields) {
    if (packing_.warned) return;
    const std::string warning = lost_labels(fields, options);
    if (!warning.empty() && !packing_.warned.exchange(true)) warn(warning);
  }

  /// The number of the next row, or of the first of its block.
  std::uint64_t first_row() const {
    return rows_made_ - (options.mode == PackMode::kBestFit ? std::min(used, rows_made_) : 0);
  }

  const Packing& packing_;
  Eras& eras_;
  std::uint64_t rows_made_ = 0;
  Trail held_trail_;
};

/// Holds one document, of which `used` counts tokens.
class ConcatenatingCursor final : public PackCursor {
 public:
  using PackCursor::PackCursor;

  std::optional<Sample> next() override {
    choose_length();
    RowMaker row(seq_len, options);
    while (row.room() > 0 && (held_ || take())) {
      const std::uint64_t size = std::min(row.room(), held_->size - used);
      add(row, *held_, used, size);
      used += size;
      if (used == held_->size) {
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
    held_ = read_document();
    if (used > 0 && (!held_ || held_->size <= used)) changed();
    if (held_) hold({&*held_, 1});
    return held_.has_value();
  }

  std::optional<HeldDocument> held_;
};

/// Holds a block of documents, of which `used` counts rows.
class BestFitCursor final : public PackCursor {
 public:
  using PackCursor::PackCursor;

  std::optional<Sample> next() override {
    if (rows_.empty()) take();
    if (rows_.empty()) return std::nullopt;
    RowMaker row(seq_len, options);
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
    choose_length();
    held_from = input.mark();
    std::vector<std::uint64_t> sizes;
    const std::uint64_t budget = seq_len * static_cast<std::uint64_t>(options.buffer_size);
    for (std::uint64_t tokens = 0; tokens < budget; tokens += sizes.back()) {
      auto next = read_document();
      if (!next) break;
      sizes.push_back(next->size);
      memory_.add(sizeof(HeldDocument) + next->document.footprint());
      held_.push_back(std::move(*next));
    }
    rows_ = best_fit(sizes, seq_len);
    if (used > 0 && rows_.size() <= used) changed();
    hold(held_);
  }

  std::vector<HeldDocument> held_;
  std::vector<Excerpts> rows_;
  Hold memory_ = context.hold("Lower its buffer_size, or the number of lanes.");
};

}  // namespace

CursorPtr open_packing(const Context& context, const Packing& packing) {
  if (packing.options.mode == PackMode::kBestFit) {
    return std::make_unique<BestFitCursor>(context, packing);
  }
  return std::make_unique<ConcatenatingCursor>(context, packing);
}

}  // namespace feedline::engine
