#pragma once

#include <string_view>

#include "arrow/arrow_column.h"

namespace feedline::io {

/// Chooses the layout of one column of a batch from its Arrow type.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(bool typed) : typed_(typed) {}

  /// Null if the type holds one that has no layout here. Throws DataError.
  ArrowColumnPtr build(const ArrowSchema& type, const ArrowSlice& slice);

  /// Whether the type holds one whose values are only given as they are stored.
  bool is_foreign() const noexcept { return foreign_; }

  /// Whether a None stands where a typed number or tensor should.
  bool has_gaps() const noexcept { return gaps_; }

 private:
  ArrowColumnPtr layout(const ArrowSchema& type, const ArrowSlice& slice);
  ArrowColumnPtr flat(std::string_view format, const ArrowSlice& slice);
  ArrowColumnPtr list(const ArrowSchema& type, const ArrowSlice& slice, Extents extents);
  ArrowColumnPtr record(const ArrowSchema& type, const ArrowSlice& slice, bool has_names);

  bool typed_;
  bool foreign_ = false;
  bool gaps_ = false;
};

/// The part of a struct's child `index` that `parent` shows. Throws DataError.
ArrowSlice field_of(const ArrowSlice& parent, std::size_t index);

inline std::string_view field_name(const ArrowSchema& field) {
  return field.name == nullptr ? "" : field.name;
}

}  // namespace feedline::io
