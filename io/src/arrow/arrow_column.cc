#include "arrow/arrow_column.h"

#include "feedline/core/errors.h"
#include "feedline/core/random.h"

namespace feedline::io {
namespace {

class NullColumn final : public ArrowColumn {
 public:
  using ArrowColumn::ArrowColumn;

  std::optional<std::size_t> fixed_footprint() const override { return sizeof(Value); }

 private:
  Value value(std::size_t /*row*/) const override { return {}; }
  std::uint64_t hash_value(std::size_t /*row*/) const override { return 0; }
};

}  // namespace

ArrowColumn::ArrowColumn(const ArrowSlice& slice)
    : offset(static_cast<std::size_t>(slice.array.offset) + slice.skipped),
      size_(static_cast<std::size_t>(slice.array.length) - slice.skipped),
      valid_(slice.array.null_count != 0 && slice.array.n_buffers > 0 ? slice.array.buffers[0]
                                                                      : nullptr) {}

std::size_t ArrowColumn::measure(std::size_t row) const {
  return is_null(row) ? sizeof(Value) : measure_value(row);
}

std::uint64_t ArrowColumn::hash_run(Run run) const {
  std::uint64_t result = run.count;
  for (std::size_t i = 0; i < run.count; ++i) result = derive(result, hash(run.first + i));
  return result;
}

bool ArrowColumn::has_null(Run run) const {
  for (std::size_t i = 0; valid_ != nullptr && i < run.count; ++i) {
    if (is_null(run.first + i)) return true;
  }
  return false;
}

void ArrowColumn::damaged() { throw DataError("is damaged: a cell points outside its data"); }

std::optional<Run> Extents::of(const void* offsets, std::size_t index, std::size_t limit) const {
  const auto start = [&](std::size_t i) -> std::size_t {
    if (kind == Kind::kFixed) return i * fixed_size;
    return kind == Kind::kOffsets32 ? element_of<std::int32_t>(offsets, i)
                                    : element_of<std::int64_t>(offsets, i);
  };
  // A negative offset has become one beyond any limit.
  const std::size_t first = start(index);
  const std::size_t end = start(index + 1);
  if (first > end || end > limit) return std::nullopt;
  return Run{first, end - first};
}

ArrowColumnPtr null_column(const ArrowSlice& slice) { return std::make_unique<NullColumn>(slice); }

}  // namespace feedline::io
