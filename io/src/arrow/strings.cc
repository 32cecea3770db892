#include <string_view>

#include "arrow/arrow_column.h"
#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "text/encoding.h"

namespace feedline::io {
namespace {

/// Cells of str or of bytes.
class StringColumn : public ArrowColumn {
 public:
  StringColumn(const ArrowSlice& slice, bool is_text)
      : ArrowColumn(slice), buffers(slice.array.buffers), is_text_(is_text) {}

  std::optional<std::string_view> text(std::size_t row) const final {
    return is_text_ && !is_null(row) ? std::optional(view(row)) : std::nullopt;
  }

 protected:
  /// Throws DataError.
  virtual std::string_view view(std::size_t row) const = 0;

  std::string_view part_of(std::size_t buffer, Run run) const {
    return {static_cast<const char*>(buffers[buffer]) + run.first, run.count};
  }

  const void* const* const buffers;

 private:
  Value value(std::size_t row) const final {
    return is_text_ ? Value(view(row)) : Value(Buffer::copy_of(view(row)));
  }

  std::size_t measure_value(std::size_t row) const final {
    const std::string_view bytes = view(row);
    if (is_text_ && !is_utf8(bytes)) throw DataError("has a string that is not valid UTF-8");
    return kBoxedFootprint + bytes.size();
  }

  std::uint64_t hash_value(std::size_t row) const final {
    return Digest().add_text(view(row)).value();
  }

  bool is_text_;
};

/// The cells lie back to back in one buffer.
class PackedStrings final : public StringColumn {
 public:
  PackedStrings(const ArrowSlice& slice, Extents extents, bool is_text)
      : StringColumn(slice, is_text), extents_(extents) {
    if (size() == 0) return;
    const std::optional<Run> last =
        extents.of(buffers[1], offset + size() - 1, ~std::size_t{0} / 2);
    if (!last) damaged();
    end_ = last->first + last->count;
  }

  void prefetch(std::size_t row) const override {
    if (extents_.kind == Extents::Kind::kFixed) return;
    const std::size_t width = extents_.kind == Extents::Kind::kOffsets32 ? 4 : 8;
    __builtin_prefetch(static_cast<const char*>(buffers[1]) + (offset + row) * width);
  }

 private:
  std::string_view view(std::size_t row) const override {
    const std::optional<Run> run = extents_.of(buffers[1], offset + row, end_);
    if (!run) damaged();
    return part_of(extents_.kind == Extents::Kind::kFixed ? 1 : 2, *run);
  }

  Extents extents_;
  std::size_t end_ = 0;
};

/// Each cell has 16 bytes, which hold a short string or say where a long one lies.
class StringViews final : public StringColumn {
 public:
  StringViews(const ArrowSlice& slice, bool is_text)
      : StringColumn(slice, is_text),
        data_buffers_(static_cast<std::size_t>(slice.array.n_buffers) - 3) {}

 private:
  std::string_view view(std::size_t row) const override {
    constexpr std::size_t kLongestInline = 12;
    const auto word = [&](std::size_t i) -> std::size_t {
      return element_of<std::uint32_t>(buffers[1], 4 * (offset + row) + i);
    };
    if (word(0) <= kLongestInline) return part_of(1, {16 * (offset + row) + 4, word(0)});
    // The last buffer lists the sizes of the data buffers, which follow the first two.
    if (word(2) >= data_buffers_ ||
        word(3) + word(0) > element_of<std::uint64_t>(buffers[2 + data_buffers_], word(2))) {
      damaged();
    }
    return part_of(2 + word(2), {word(3), word(0)});
  }

  std::size_t data_buffers_;
};

}  // namespace

ArrowColumnPtr binary_column(const ArrowSlice& slice, Extents extents, bool is_text) {
  return std::make_unique<PackedStrings>(slice, extents, is_text);
}

ArrowColumnPtr binary_view_column(const ArrowSlice& slice, bool is_text) {
  return std::make_unique<StringViews>(slice, is_text);
}

}  // namespace feedline::io
