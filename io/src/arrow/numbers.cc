#include <limits>
#include <string>
#include <type_traits>

#include "arrow/arrow_column.h"
#include "feedline/core/internal/digest.h"
#include "feedline/core/json.h"

namespace feedline::io {
namespace {

enum class Float16 : std::uint16_t { kNan = 0x7e00 };

template <class T>
constexpr bool kIsFloat = std::is_floating_point_v<T> || std::is_same_v<T, Float16>;

/// The type of the Value that holds a T. None holds a float16, which so stays a tensor.
template <class T>
using Plain = std::conditional_t<std::is_same_v<T, bool> || std::is_same_v<T, Float16>, T,
                                 std::conditional_t<kIsFloat<T>, double, std::int64_t>>;

template <class T>
constexpr DType dtype_for() {
  if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else {
    return dtype_of<T>();
  }
}

/// Asks for a line of `coming` after every other pick. A burst of such hints would be dropped, or
/// waited for.
void for_each_pick(std::span<const Pick> picks, std::string_view coming, const auto& use) {
  std::size_t done = 0;
  for (std::size_t at = 0; at < coming.size() && done + 2 <= picks.size(); at += 64) {
    __builtin_prefetch(&coming[at]);
    use(picks[done++]);
    use(picks[done++]);
  }
  for (const Pick pick : picks.subspan(done)) use(pick);
}

template <class T>
class Numbers final : public NumberColumn {
 public:
  Numbers(const ArrowSlice& slice, bool typed)
      : NumberColumn(slice), data_(slice.array.buffers[1]), typed_(typed) {}

  Value at(std::size_t row) const override { return is_missing(row) ? Value() : value(row); }

  void prefetch(std::size_t row) const override { expect({row, 1}); }

  std::string_view stretch(std::size_t first, std::size_t last) const override {
    if (std::is_same_v<T, bool>) return {};
    return {bytes_at(first), (last + 1 - first) * sizeof(T)};
  }

  std::optional<std::size_t> fixed_footprint() const override {
    return is_tensor() ? kBoxedFootprint + sizeof(T) : sizeof(Value);
  }

  std::optional<TensorSpec> spec(std::size_t /*row*/) const override {
    return TensorSpec{collated()};
  }

  bool gather(std::span<const Pick> picks, const TensorSpec& spec, std::byte* out,
              std::string_view coming) const override {
    if (spec.dtype != collated() || !spec.shape.empty()) return false;
    return typed_ ? gather_as<T>(picks, out, coming) : gather_as<Plain<T>>(picks, out, coming);
  }

  std::uint64_t hash_run(Run run) const override {
    if (std::is_same_v<T, bool> || has_null(run)) return NumberColumn::hash_run(run);
    return Digest().add_text({bytes_at(run.first), run.count * sizeof(T)}).value();
  }

  const NumberColumn* numbers() const override { return typed_ ? this : nullptr; }
  DType dtype() const override { return dtype_for<T>(); }

  void copy(Run run, std::byte* out) const override {
    if (std::is_same_v<T, bool> || has_null(run)) {
      for (std::size_t i = 0; i < run.count; ++i) put(number(run.first + i), out, i);
    } else if (run.count > 0) {
      std::memcpy(out, bytes_at(run.first), run.count * sizeof(T));
    }
  }

  void expect(Run run) const override {
    if (std::is_same_v<T, bool> || run.count == 0) return;
    __builtin_prefetch(bytes_at(run.first));
    __builtin_prefetch(bytes_at(run.first + run.count - 1));
  }

  std::size_t as_index(std::size_t row) const override {
    return static_cast<std::size_t>(static_cast<Plain<T>>(stored(row)));
  }

 private:
  bool is_tensor() const {
    return std::is_same_v<T, Float16> || (typed_ && !std::is_same_v<T, Plain<T>>);
  }
  DType collated() const { return typed_ ? dtype() : dtype_for<Plain<T>>(); }
  bool is_missing(std::size_t row) const { return is_null(row) && !(kIsFloat<T> && typed_); }

  static bool is_huge([[maybe_unused]] T number) {
    if constexpr (std::is_same_v<T, std::uint64_t>) return (number >> 63U) != 0;
    return false;
  }

  const char* bytes_at(std::size_t row) const {
    return static_cast<const char*>(data_) + (offset + row) * sizeof(T);
  }

  T stored(std::size_t row) const {
    if constexpr (std::is_same_v<T, bool>) {
      return bit_of(data_, offset + row);
    } else {
      return element_of<T>(data_, offset + row);
    }
  }

  T number(std::size_t row) const {
    if constexpr (std::is_same_v<T, Float16>) {
      return is_null(row) ? Float16::kNan : stored(row);
    } else {
      return is_null(row) ? std::numeric_limits<T>::quiet_NaN() : stored(row);
    }
  }

  template <class Out>
  static void put(Out number, std::byte* out, std::size_t place) {
    std::memcpy(out + place * sizeof number, &number, sizeof number);
  }

  template <class Out>
  bool gather_as(std::span<const Pick> picks, std::byte* out, std::string_view coming) const {
    if (!may_have_nulls() && !std::is_same_v<T, bool> &&
        (typed_ || !std::is_same_v<T, std::uint64_t>)) {
      const char* const cells = bytes_at(0);
      for_each_pick(picks, coming, [=](Pick pick) {
        put(static_cast<Out>(element_of<T>(cells, pick.row)), out, pick.place);
      });
      return true;
    }
    bool fit = true;
    for_each_pick(picks, coming, [&](Pick pick) {
      const T cell = number(pick.row);
      fit &= !is_missing(pick.row) && (typed_ || !is_huge(cell));
      put(static_cast<Out>(cell), out, pick.place);
    });
    return fit;
  }

  Value value(std::size_t row) const override {
    const T cell = number(row);
    if constexpr (!std::is_same_v<T, Float16>) {
      if constexpr (std::is_same_v<T, std::uint64_t>) {
        if (!typed_ && is_huge(cell)) {
          return ObjectPtr(std::make_shared<BigInteger>(std::to_string(cell)));
        }
      }
      if (!is_tensor()) return static_cast<Plain<T>>(cell);
    }
    Tensor scalar = Tensor::empty(dtype(), {});
    put(cell, scalar.storage().data(), 0);
    return scalar;
  }

  std::uint64_t hash_value(std::size_t row) const override {
    std::uint64_t bits = 0;
    put(stored(row), reinterpret_cast<std::byte*>(&bits), 0);
    return bits + 0x9e3779b97f4a7c15ULL;
  }

  const void* data_;
  bool typed_;
};

}  // namespace

NumberColumnPtr number_column(const ArrowSlice& slice, DType dtype, bool typed) {
  NumberColumnPtr column;
  const auto try_each = [&]<class... T>(T... /*examples*/) {
    ((dtype == dtype_for<T>() && (column = std::make_unique<Numbers<T>>(slice, typed))) || ...);
  };
  try_each(false, std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, std::int8_t{},
           std::int16_t{}, std::int32_t{}, std::int64_t{}, Float16{}, 0.0F, 0.0);
  return column;
}

}  // namespace feedline::io
