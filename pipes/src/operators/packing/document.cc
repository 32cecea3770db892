#include "operators/packing/document.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "operators/columns.h"
#include "operators/integers.h"
#include "operators/operator.h"
#include "operators/packing/packed_columns.h"

namespace feedline::engine {
namespace {

Tensor listed_tokens(const List& items) {
  Tensor tokens = Tensor::empty(DType::kInt64, {std::ssize(items)});
  auto* out = tokens.data<std::int64_t>();
  for (const Value& item : items) {
    const auto token = item.is(Value::Kind::kInt) ? item.as_int() : as_whole_number(item);
    if (!token) {
      throw DataError(fmt::format("pack takes a flat list of ints, but token {} is a {}",
                                  out - tokens.data<std::int64_t>(), item.type_name()));
    }
    *out++ = *token;
  }
  return tokens;
}

Tensor checked_tokens(const Tensor& tensor) {
  // NumPy and torch make floats of an empty list.
  if (tensor.size() == 0) return Tensor::empty(DType::kInt64, {0});
  // Tokenizers give one text's ids the shape (1, n).
  const bool flat = tensor.ndim() > 0 && std::cmp_equal(tensor.shape().back(), tensor.size());
  if (!flat || !is_whole(tensor.dtype())) {
    throw DataError(fmt::format("pack takes one row of integers, not a {} tensor of shape {}",
                                name_of(tensor.dtype()), to_string(tensor.shape())));
  }
  Tensor tokens(tensor.contiguous().storage(), tensor.dtype(), {tensor.shape().back()});
  if (tokens.dtype() == DType::kUInt64 &&
      std::ranges::max(tokens.values<std::uint64_t>()) > Length::kMax) {
    throw DataError("a token is too large for int64");
  }
  return tokens;
}

Tensor tokens_in(const Value& value) {
  const Value plain = unpacked(value);
  if (plain.is_sequence()) return listed_tokens(plain.as_list());
  if (plain.is(Value::Kind::kTensor)) return checked_tokens(plain.as_tensor());
  if (plain.is(Value::Kind::kBytes)) {
    return {plain.as_bytes(), DType::kUInt8, {static_cast<std::int64_t>(plain.as_bytes().size())}};
  }
  const bool has_columns = plain.is(Value::Kind::kDict);
  throw DataError(fmt::format(
      "pack takes tokens as a list or a tensor, not a {}. {}", value.type_name(),
      has_columns ? "Name their column with input_col." : "Map each sample to its token ids."));
}

Tensor row_of(std::uint64_t seq_len, DType dtype = DType::kInt64) {
  return Tensor::empty(dtype, {static_cast<std::int64_t>(seq_len)});
}

}  // namespace

Document::Document(const Value& sample, const PackOptions& options)
    : tokens_(tokens_in(Columns(options.input_col).select(sample))),
      length_(tokens_.size()),
      eos_(options.eos) {
  for (const Dict::Field& column : options.columns) {
    columns_.push_back(packed_column(sample, column, length_, eos_));
  }
}

void Document::truncate(std::uint64_t size) {
  // Copies, so that the memory of the rest is freed.
  const auto cut = [&](Tensor& all) { all = all.rows(0, static_cast<std::int64_t>(size)).clone(); };
  cut(tokens_);
  std::ranges::for_each(columns_, cut);
  length_ = size;
  eos_.reset();
}

void Document::copy(std::uint64_t first, std::span<std::int64_t> out) const {
  const std::uint64_t own = std::min<std::uint64_t>(out.size(), length_ - first);
  widen(tokens_, first, out.first(own));
  if (eos_ && own < out.size()) out.back() = *eos_;
}

PackedRow::PackedRow(std::uint64_t seq_len, const PackOptions& options)
    : options_(&options),
      seq_len_(seq_len),
      tokens_(row_of(seq_len)),
      positions_(row_of(seq_len)),
      segments_(row_of(seq_len)) {
  for (const auto& [name, padding] : options.columns) {
    columns_.push_back(row_of(seq_len, packed_dtype(padding)));
  }
}

void PackedRow::add(const Document& document, std::uint64_t first, std::uint64_t size) {
  document.copy(first, {tokens_.data<std::int64_t>() + filled_, size});
  auto* positions = positions_.data<std::int64_t>() + filled_;
  std::iota(positions, positions + size, std::int64_t{0});
  std::fill_n(segments_.data<std::int64_t>() + filled_, size, ++count_);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::size_t width = item_size(columns_[i].dtype());
    std::memcpy(columns_[i].storage().data() + filled_ * width,
                document.columns()[i].storage().data() + first * width, size * width);
  }
  filled_ += size;
}

Value PackedRow::finish() && {
  static const Value tokens("tokens");
  static const Value positions("positions");
  static const Value segments("segments");
  unused_ = 0;
  std::fill_n(tokens_.data<std::int64_t>() + filled_, room(), options_->pad_value);
  std::fill_n(positions_.data<std::int64_t>() + filled_, room(), 0);
  std::fill_n(segments_.data<std::int64_t>() + filled_, room(), 0);
  Dict row{{tokens, std::move(tokens_)},
           {positions, std::move(positions_)},
           {segments, std::move(segments_)}};
  auto column = columns_.begin();
  for (const auto& [name, padding] : options_->columns) {
    pad_column(*column, filled_, padding);
    row.append(name, std::move(*column++));
  }
  return row;
}

}  // namespace feedline::engine
