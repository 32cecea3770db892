#include "feedline/core/internal/record_batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "boxes.h"
#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/core/random.h"

namespace feedline {
namespace {

class ListedColumn final : public ColumnArray {
 public:
  explicit ListedColumn(List cells) : cells_(std::move(cells)) {}

  Value at(std::size_t row) const override { return cells_[row]; }

 private:
  List cells_;
};

}  // namespace

std::uint64_t ColumnArray::hash(std::size_t row) const {
  return Digest().add_value(at(row), Digest::Objects::kByIdentity).value();
}

ColumnArrayPtr listed_column(List cells) {
  return std::make_unique<ListedColumn>(std::move(cells));
}

RecordBatch::RecordBatch(List names, std::vector<ColumnArrayPtr> columns, std::size_t size,
                         std::shared_ptr<const void> owner, Check check)
    : owner_(std::move(owner)),
      check_(std::move(check)),
      names_(std::move(names)),
      columns_(std::move(columns)),
      size_(size) {
  if (size > std::numeric_limits<std::uint32_t>::max()) {
    throw DataError(fmt::format("a record batch has {} rows; write smaller ones", size));
  }
  std::unordered_set<std::string_view> seen;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (!seen.insert(names_[i].as_str()).second) {
      throw DataError(fmt::format("two columns are named {}", to_string(names_[i])));
    }
    const std::optional<std::size_t> fixed = columns_[i]->fixed_footprint();
    fixed_footprint_ += sizeof(Value) + fixed.value_or(0);
    if (!fixed) varying_.push_back(i);
    if (fixed && size > 0) fixed_bytes_ += columns_[i]->spec(0).value_or(TensorSpec()).nbytes();
    interpreted_ |= columns_[i]->interpreted();
  }
}

Value RecordBatch::row(std::size_t number) const {
  const std::size_t bytes = measure(number);
  // Whoever looks into a row later may hold a lock of its own.
  if (interpreted_) return fields(number);
  return LazyRow::make(shared_from_this(), static_cast<std::uint32_t>(number), bytes);
}

std::size_t RecordBatch::measure(std::size_t number) const {
  std::size_t bytes = fixed_footprint_;
  for (const std::size_t i : varying_) {
    try {
      bytes += columns_[i]->measure(number);
    } catch (const DataError& error) {
      throw DataError(fmt::format("column {} {}", to_string(names_[i]), error.problem()));
    }
  }
  return bytes;
}

Dict RecordBatch::fields(std::size_t number) const {
  Dict result;
  result.reserve(columns_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    result.append(names_[i], columns_[i]->at(number));
  }
  verify();
  return result;
}

std::optional<StoredRow> StoredRow::of(const Value& value) {
  std::optional<StoredRow> stored;
  if (LazyRow* row = LazyRow::in(value)) {
    row->if_stored(
        [&](const RecordBatchPtr& batch, std::uint32_t number) { stored = {batch, number}; });
  }
  return stored;
}

RowRun::RowRun(RecordBatchPtr batch, std::size_t first, const Limits& limits)
    : batch_(std::move(batch)), first_(first) {
  if (batch_->interpreted()) return;
  const std::size_t most = std::min(limits.rows, batch_->size() - first);
  footprints_.reserve(most);
  try {
    while (footprints_.size() < most && bytes_ < limits.bytes) {
      const std::size_t footprint = batch_->measure(first + footprints_.size());
      if (footprint > limits.row_bytes) break;
      bytes_ += footprints_.emplace_back(footprint);
    }
  } catch (const DataError&) {
    // The row is left for `RecordBatch::row` to report.
  }
}

Value RowRun::take() {
  constexpr std::size_t kShares = 32;
  constexpr std::size_t kAhead = 8;
  if (shares_.empty()) shares_.assign(std::min(kShares, size()), batch_);
  if (size() > kAhead) __builtin_prefetch(&footprints_[taken_ + kAhead]);
  Value row = LazyRow::make(std::move(shares_.back()), static_cast<std::uint32_t>(first_ + taken_),
                            footprints_[taken_]);
  shares_.pop_back();
  ++taken_;
  return row;
}

void detach_rows(const Value& value, std::size_t one_in) {
  if (LazyRow* row = LazyRow::in(value)) row->make_fields(one_in);
  if (!value.is(Value::Kind::kTuple)) return;
  for (const Value& item : value.as_list()) detach_rows(item, one_in);
}

std::optional<RowSelection> RowSelection::of(const List& values) {
  // Rows that have waited in a shuffle have left the cache.
  constexpr std::size_t kAhead = 16;
  RowSelection selection;
  const auto add = [&](const RecordBatchPtr& batch, std::uint32_t row) {
    selection.add(batch, row);
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i + kAhead < values.size()) LazyRow::expect(values[i + kAhead]);
    LazyRow* row = LazyRow::in(values[i]);
    if (row == nullptr || !row->if_stored_here(add)) return std::nullopt;
  }
  const auto differs = [&](const Group& group) {
    return group.batch->names() != selection.names();
  };
  if (values.empty() || std::ranges::any_of(selection.groups_, differs)) return std::nullopt;
  return selection;
}

std::uint32_t& RowSelection::slot_of(const RecordBatch* batch) {
  for (std::size_t at = scramble(reinterpret_cast<std::uintptr_t>(batch));; ++at) {
    std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
    if (slot == 0 || groups_[slot - 1].batch.get() == batch) return slot;
  }
}

void RowSelection::add(const RecordBatchPtr& batch, std::uint32_t row) {
  if (4 * groups_.size() >= slots_.size()) {
    slots_.assign(std::max<std::size_t>(4 * slots_.size(), 64), 0);
    for (std::uint32_t i = 0; i < groups_.size(); ++i) slot_of(groups_[i].batch.get()) = i + 1;
  }
  std::uint32_t& slot = slot_of(batch.get());
  if (slot == 0) {
    groups_.push_back({batch});
    slot = static_cast<std::uint32_t>(groups_.size());
  }
  Group& group = groups_[slot - 1];
  group.picks.push_back({row, size_++});
  group.first = std::min(group.first, row);
  group.last = std::max(group.last, row);
}

/// The stretch of a column that a group's picks lie in, if they lie close, as after a stream's
/// shuffle. The groups of the next column follow the last one.
std::string_view RowSelection::stretch_of(std::size_t group, std::size_t column) const {
  constexpr std::size_t kRowsInLine = 8;
  column += group / groups_.size();
  const auto& [batch, picks, first, last] = groups_[group % groups_.size()];
  if (column >= names().size() || last - first > kRowsInLine * picks.size()) return {};
  if (column + 1 < names().size()) __builtin_prefetch(&batch->column(column + 1));
  return batch->column(column).stretch(first, last);
}

std::optional<Tensor> RowSelection::stack(std::size_t column, Allocator& allocator) const {
  constexpr std::size_t kGroupsAhead = 3;
  const Group& first = groups_.front();
  const ColumnArray& leader = first.batch->column(column);
  const std::optional<TensorSpec> spec = leader.spec(first.picks.front().row);
  if (!spec) return std::nullopt;
  // A first cell that is far longer than the others must not cost memory for all of them.
  const auto differs = [&](const Group& group) {
    return group.batch->column(column).spec(group.picks.back().row) != spec;
  };
  if (!spec->shape.empty() && (differs(first) || differs(groups_.back()))) return std::nullopt;

  Shape shape{size_};
  for (const std::int64_t extent : spec->shape) shape.push_back(extent);
  Tensor result = Tensor::empty(spec->dtype, std::move(shape), allocator);
  // Each batch writes all over the result, which is faster once that is in the cache.
  if (groups_.size() > 1 && spec->shape.empty()) {
    std::ranges::fill(result.storage().span(), std::byte{0});
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const std::string_view coming = stretch_of(i + kGroupsAhead, column);
    const RecordBatch& batch = *groups_[i].batch;
    if (!batch.column(column).gather(groups_[i].picks, *spec, result.storage().data(), coming)) {
      return std::nullopt;
    }
    batch.verify();
  }
  return result;
}

List RowSelection::cells(std::size_t column) const {
  List result(size_);
  for (const Group& group : groups_) {
    const ColumnArray& cells = group.batch->column(column);
    for (const Pick& pick : group.picks) result[pick.place] = cells.at(pick.row);
    group.batch->verify();
  }
  return result;
}

}  // namespace feedline
