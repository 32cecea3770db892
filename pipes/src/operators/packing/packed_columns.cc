#include "operators/packing/packed_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"
#include "operators/collating/promotion.h"
#include "operators/columns.h"
#include "operators/integers.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

using Kind = Value::Kind;

bool says_what_to_learn(const Value& name) {
  return name.is(Kind::kStr) &&
         (name.as_str() == "labels" || std::ranges::count(kLossMasks, name.as_str()) > 0);
}

[[noreturn]] void refuse_column(const Value& name, const std::string& problem) {
  throw DataError(fmt::format("pack cannot take the column {}: {}", to_string(name), problem));
}

[[noreturn]] void refuse_floats(const Value& name) {
  refuse_column(name, "it holds floats, so give it a float for its padding, such as 0.0");
}

/// A copy of a tensor's real numbers as one row of `dtype`, which is int64 or float32.
Tensor converted_column(const Value& name, const Tensor& tensor, DType dtype) {
  Tensor row = Tensor::empty(dtype, {static_cast<std::int64_t>(tensor.size())});
  if (row.size() == 0) return row;
  const bool flat = tensor.ndim() == 0 || std::cmp_equal(tensor.shape().back(), tensor.size());
  if (!flat || tensor.dtype() > DType::kFloat64) {
    refuse_column(name, fmt::format("it must be one row of numbers, not a {} tensor of shape {}",
                                    name_of(tensor.dtype()), to_string(tensor.shape())));
  }
  if (dtype == DType::kInt64) {
    if (!is_whole(tensor.dtype())) refuse_floats(name);
    widen(tensor.contiguous(), 0, row.values<std::int64_t>());
  } else {
    const Tensor wide =
        tensor.dtype() == DType::kFloat64 ? tensor.contiguous() : promoted(tensor, DType::kFloat64);
    std::ranges::transform(wide.values<double>(), row.data<float>(),
                           [](double number) { return static_cast<float>(number); });
  }
  return row;
}

void write_listed(const Value& name, const List& items, const Tensor& row) {
  const bool whole = row.dtype() == DType::kInt64;
  const std::size_t width = item_size(row.dtype());
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Value& item = items[i];
    std::byte* out = row.storage().data() + i * width;
    if (whole && item.is(Kind::kInt)) {
      *reinterpret_cast<std::int64_t*>(out) = item.as_int();
    } else if (item.is(Kind::kFloat)) {
      if (whole) refuse_floats(name);
      *reinterpret_cast<float*>(out) = static_cast<float>(item.as_float());
    } else if (item.is(Kind::kTensor) && item.as_tensor().size() == 1) {
      converted_column(name, item.as_tensor(), row.dtype()).copy_to(out);
    } else if (const auto number = as_whole_number(item)) {
      store_number(row.dtype(), static_cast<long double>(*number), out);
    } else {
      refuse_column(name, fmt::format("item {} is a {}, not a number", i, item.type_name()));
    }
  }
}

}  // namespace

void check_packed_columns(const PackOptions& options) {
  if (!options.columns.empty() && options.input_col.is_none()) {
    throw std::invalid_argument(
        "with columns, pack needs to know where the tokens are, as in input_col=\"input_ids\"");
  }
  for (const auto& [name, padding] : options.columns) {
    if (!name.is(Kind::kStr) && !name.is(Kind::kInt)) {
      throw TypeError("a name in columns must be a key or an index, got " + name.type_name());
    }
    if (!padding.is(Kind::kInt) && !padding.is(Kind::kFloat)) {
      throw TypeError(fmt::format("the padding of the column {} must be a number, got {}",
                                  to_string(name), padding.type_name()));
    }
    if (name == Value("tokens") || name == Value("positions") || name == Value("segments")) {
      throw std::invalid_argument(
          fmt::format("pack makes {} itself, so columns cannot have that name", to_string(name)));
    }
  }
}

DType packed_dtype(const Value& padding) {
  return padding.is(Kind::kFloat) ? DType::kFloat32 : DType::kInt64;
}

Tensor packed_column(const Value& sample, const Dict::Field& column, std::uint64_t tokens,
                     std::optional<std::int64_t> eos) {
  const auto& [name, padding] = column;
  const Value field = unpacked(Columns(name).select(sample));
  if (!field.is_sequence() && !field.is(Kind::kTensor)) {
    refuse_column(name, "it must be a list or a tensor with a number for each token, not a " +
                            field.type_name());
  }
  const std::size_t size = field.is_sequence() ? field.as_list().size() : field.as_tensor().size();
  if (size != tokens) {
    refuse_column(name, fmt::format("it has {} items, but there are {} tokens", size, tokens));
  }
  Tensor row =
      Tensor::empty(packed_dtype(padding), {static_cast<std::int64_t>(tokens + (eos ? 1 : 0))});
  if (field.is_sequence()) {
    write_listed(name, field.as_list(), row);
  } else if (tokens > 0) {
    converted_column(name, field.as_tensor(), row.dtype()).copy_to(row.storage().data());
  }
  pad_column(row, tokens, padding);
  if (!eos || tokens == 0 || !says_what_to_learn(name)) return row;
  // A model that never has the last token for a label does not learn to stop.
  const std::size_t width = item_size(row.dtype());
  std::byte* end = row.storage().data() + tokens * width;
  if (name.as_str() != "labels") {
    std::memcpy(end, end - width, width);
  } else if (std::memcmp(end, end - width, width) != 0) {
    store_number(row.dtype(), static_cast<long double>(*eos), end);
  }
  return row;
}

void pad_column(const Tensor& column, std::uint64_t first, const Value& padding) {
  if (padding.is(Kind::kFloat)) {
    std::ranges::fill(column.values<float>().subspan(first),
                      static_cast<float>(padding.as_float()));
  } else {
    std::ranges::fill(column.values<std::int64_t>().subspan(first), padding.as_int());
  }
}

std::string lost_labels(const Value& sample, const PackOptions& options) {
  if (!sample.is(Kind::kDict) || says_what_to_learn(options.input_col) ||
      std::ranges::any_of(options.columns, says_what_to_learn, &Dict::Field::first)) {
    return {};
  }
  for (const auto& [name, value] : sample.as_dict()) {
    if (!says_what_to_learn(name)) continue;
    const Value field = unpacked(value);
    if (field.is_sequence() || (field.is(Kind::kTensor) && field.as_tensor().ndim() > 0)) {
      return fmt::format(
          "pack leaves the samples' \"{0}\" behind, so a loss on its rows counts every token, "
          "prompts included. Pass columns={{\"{0}\": {1}}} to pack them beside the tokens, or "
          "remove that column in a map.",
          name.as_str(), name.as_str() == "labels" ? -100 : 0);
    }
  }
  return {};
}

}  // namespace feedline::engine
