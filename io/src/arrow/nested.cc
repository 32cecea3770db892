// The columns that are made of other columns.

#include <fmt/core.h>

#include <utility>

#include "arrow/arrow_column.h"
#include "feedline/core/errors.h"
#include "feedline/core/random.h"

namespace feedline::io {
namespace {

class ListColumn final : public ArrowColumn {
 public:
  ListColumn(const ArrowSlice& slice, Extents extents, ArrowColumnPtr items, Shape shape)
      : ArrowColumn(slice),
        offsets_(extents.kind == Extents::Kind::kFixed ? nullptr : slice.array.buffers[1]),
        extents_(extents),
        items_(std::move(items)),
        numbers_(items_->numbers()),
        shape_(std::move(shape)) {
    if (numbers_ == nullptr || size() == 0 || !has_one_shape()) return;
    TensorSpec spec{numbers_->dtype()};
    const Run all = *flatten({0, size()}, spec.shape);
    if (numbers_->has_nan() || !numbers_->may_have_nulls()) {
      grid_ = {{all.first, all.count / size()}, std::move(spec)};
    }
  }

  bool has_one_shape() const override {
    return extents_.kind == Extents::Kind::kFixed && !may_have_nulls() && items_->has_one_shape();
  }

  std::optional<std::size_t> fixed_footprint() const override {
    return grid_ ? std::optional(kBoxedFootprint + grid_->spec.nbytes()) : std::nullopt;
  }

  const NumberColumn* numbers() const override { return numbers_; }

  std::optional<Run> flatten(Run run, Shape& shape) const override {
    if (has_null(run)) return std::nullopt;
    const Run first = run.count == 0 ? Run{0, extents_.fixed_size} : items_of(run.first);
    // Of lists that have a fixed size, only the last could lie outside the items.
    const bool is_fixed = extents_.kind == Extents::Kind::kFixed;
    for (std::size_t i = is_fixed && run.count > 1 ? run.count - 1 : 1; i < run.count; ++i) {
      if (items_of(run.first + i).count != first.count) return std::nullopt;
    }
    if (shape_.empty()) shape.push_back(static_cast<std::int64_t>(first.count));
    for (const std::int64_t extent : shape_) shape.push_back(extent);
    return items_->flatten({first.first, first.count * run.count}, shape);
  }

  std::optional<TensorSpec> spec(std::size_t row) const override {
    Shape shape;
    if (!as_tensor(row, shape)) return std::nullopt;
    return TensorSpec{numbers_->dtype(), std::move(shape)};
  }

  bool gather(std::span<const Pick> picks, const TensorSpec& spec, std::byte* out,
              std::string_view /*coming*/) const override {
    if (numbers_ == nullptr || numbers_->dtype() != spec.dtype) return false;
    const std::size_t bytes = spec.nbytes();
    if (grid_) {
      if (grid_->spec != spec) return false;
      constexpr std::size_t kAhead = 16;
      for (std::size_t i = 0; i < picks.size(); ++i) {
        if (i + kAhead < picks.size()) numbers_->expect(grid_->of(picks[i + kAhead].row));
        numbers_->copy(grid_->of(picks[i].row), out + picks[i].place * bytes);
      }
      return true;
    }
    thread_local Shape shape;
    for (const Pick pick : picks) {
      shape.clear();
      const std::optional<Run> run = as_tensor(pick.row, shape);
      if (!run || shape != spec.shape) return false;
      numbers_->copy(*run, out + pick.place * bytes);
    }
    return true;
  }

 private:
  /// Where the numbers lie if every cell is a sound tensor of one spec.
  struct Grid {
    Run of(std::size_t row) const { return {first.first + row * first.count, first.count}; }

    Run first;
    TensorSpec spec;
  };

  Run items_of(std::size_t row) const {
    const std::optional<Run> run = extents_.of(offsets_, offset + row, items_->size());
    if (!run) damaged();
    return *run;
  }

  std::optional<Run> as_tensor(std::size_t row, Shape& shape) const {
    return numbers_ == nullptr ? std::nullopt : flatten({row, 1}, shape);
  }

  Value value(std::size_t row) const override {
    Shape shape;
    if (const std::optional<Run> run = as_tensor(row, shape)) {
      Tensor tensor = Tensor::empty(numbers_->dtype(), std::move(shape));
      numbers_->copy(*run, tensor.storage().data());
      return tensor;
    }
    const Run run = items_of(row);
    List items;
    items.reserve(run.count);
    for (std::size_t i = 0; i < run.count; ++i) items.push_back(items_->at(run.first + i));
    return items;
  }

  std::size_t measure_value(std::size_t row) const override {
    thread_local Shape shape;
    shape.clear();
    if (const std::optional<Run> run = as_tensor(row, shape)) {
      if (!numbers_->has_nan() && numbers_->has_null(*run)) {
        throw DataError(fmt::format(
            "has a null in a list of {}, which no tensor can hold. Read it without typed=True",
            name_of(numbers_->dtype())));
      }
      return kBoxedFootprint + run->count * item_size(numbers_->dtype());
    }
    const Run run = items_of(row);
    if (const auto each = items_->fixed_footprint()) return kBoxedFootprint + run.count * *each;
    std::size_t bytes = kBoxedFootprint;
    for (std::size_t i = 0; i < run.count; ++i) bytes += items_->measure(run.first + i);
    return bytes;
  }

  std::uint64_t hash_value(std::size_t row) const override {
    return derive(items_->hash_run(items_of(row)), 0);
  }

  const void* offsets_;
  Extents extents_;
  ArrowColumnPtr items_;
  const NumberColumn* numbers_;
  Shape shape_;
  std::optional<Grid> grid_;
};

class StructColumn final : public ArrowColumn {
 public:
  StructColumn(const ArrowSlice& slice, std::optional<List> names,
               std::vector<ArrowColumnPtr> fields)
      : ArrowColumn(slice), names_(std::move(names)), fields_(std::move(fields)) {}

 private:
  Value value(std::size_t row) const override {
    if (!names_) {
      List items;
      for (const ArrowColumnPtr& field : fields_) items.push_back(field->at(row));
      return Value::tuple(std::move(items));
    }
    Dict fields;
    fields.reserve(fields_.size());
    for (std::size_t i = 0; i < fields_.size(); ++i)
      fields.append((*names_)[i], fields_[i]->at(row));
    return fields;
  }

  std::size_t measure_value(std::size_t row) const override {
    std::size_t bytes = kBoxedFootprint + (names_ ? names_->size() * sizeof(Value) : 0);
    for (const ArrowColumnPtr& field : fields_) bytes += field->measure(row);
    return bytes;
  }

  std::uint64_t hash_value(std::size_t row) const override {
    std::uint64_t result = 1;
    for (const ArrowColumnPtr& field : fields_) result = derive(result, field->hash(row));
    return result;
  }

  std::optional<List> names_;
  std::vector<ArrowColumnPtr> fields_;
};

class DictionaryColumn final : public ArrowColumn {
 public:
  DictionaryColumn(const ArrowSlice& slice, NumberColumnPtr indexes, ArrowColumnPtr values)
      : ArrowColumn(slice), indexes_(std::move(indexes)), values_(std::move(values)) {}

 private:
  std::size_t index_of(std::size_t row) const {
    const std::size_t index = indexes_->as_index(row);
    if (index >= values_->size()) damaged();
    return index;
  }

  Value value(std::size_t row) const override { return values_->at(index_of(row)); }
  std::size_t measure_value(std::size_t row) const override {
    return values_->measure(index_of(row));
  }
  std::uint64_t hash_value(std::size_t row) const override { return values_->hash(index_of(row)); }

  NumberColumnPtr indexes_;
  ArrowColumnPtr values_;
};

}  // namespace

ArrowColumnPtr list_column(const ArrowSlice& slice, Extents extents, ArrowColumnPtr items,
                           Shape shape) {
  return std::make_unique<ListColumn>(slice, extents, std::move(items), std::move(shape));
}

ArrowColumnPtr struct_column(const ArrowSlice& slice, std::optional<List> names,
                             std::vector<ArrowColumnPtr> fields) {
  return std::make_unique<StructColumn>(slice, std::move(names), std::move(fields));
}

ArrowColumnPtr dictionary_column(const ArrowSlice& slice, NumberColumnPtr indexes,
                                 ArrowColumnPtr values) {
  return std::make_unique<DictionaryColumn>(slice, std::move(indexes), std::move(values));
}

}  // namespace feedline::io
