#include "feedline/core/internal/prefetch.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "boxes.h"

namespace feedline {
namespace {

void prefetch_text(std::string_view text) {
  constexpr std::size_t kMostBytes = 4096;
  for (std::size_t at = 0; at < std::min(text.size(), kMostBytes); at += 64) {
    __builtin_prefetch(&text[at], 0, 0);
    asm volatile("");  // GCC drops a function that does nothing else
  }
}

/// Calls `on_cell(column, number)` for the first cells of a stored row, or else `on_field` for the
/// first fields of a dict, or for any other value itself.
void each_part(const Value& value, const auto& on_cell, const auto& on_field) {
  constexpr std::size_t kMostParts = 16;
  if (!value.is(Value::Kind::kDict)) return on_field(value);
  const auto cells = [&](const RecordBatchPtr& batch, std::uint32_t number) {
    for (std::size_t i = 0; i < std::min(batch->names().size(), kMostParts); ++i) {
      on_cell(batch->column(i), number);
    }
  };
  if (LazyRow* row = LazyRow::in(value); row != nullptr && row->if_stored(cells)) return;
  const Dict& fields = value.as_dict();
  for (const auto& field : std::span(fields.begin(), std::min(fields.size(), kMostParts))) {
    on_field(field.second);
  }
}

}  // namespace

// Each part of a value leads to the next, so the further ahead it is, the less can be asked for.
// No step reads what an earlier one has not asked for.
void prefetch(std::span<const Value> coming) {
  if (coming.size() > 7) LazyRow::expect(coming[7]);
  if (coming.size() > 5) {
    each_part(
        coming[5], [](const ColumnArray& column, std::uint32_t row) { column.prefetch(row); },
        [](const Value& field) { __builtin_prefetch(&field); });
  }
  if (coming.size() > 3 && LazyRow::in(coming[3]) == nullptr) {
    each_part(coming[3], [](const ColumnArray&, std::uint32_t) {}, LazyRow::expect);
  }
  if (coming.empty()) return;
  each_part(
      coming[0],
      [](const ColumnArray& column, std::uint32_t row) {
        prefetch_text(column.text(row).value_or(""));
      },
      [](const Value& field) {
        if (field.is(Value::Kind::kStr)) prefetch_text(field.as_str());
      });
}

}  // namespace feedline
