#include "operators/collating/collation.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/channels_last.h"
#include "feedline/pipes/internal/collate_rules.h"
#include "operators/collating/promotion.h"
#include "operators/collating/stacking.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

using Kind = Value::Kind;

std::atomic<CollateRules> registered_rules{nullptr};
/// A bit for each kind that they may apply to.
std::atomic<std::uint32_t> kinds_with_rules{0};

std::uint32_t bit_of(Kind kind) { return 1U << static_cast<unsigned>(kind); }

/// The way from a sample to one of its fields.
struct Path {
  std::string text() const {
    return outer == nullptr ? "" : fmt::format("{}[{}]", outer->text(), to_string(key));
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw DataError(fmt::format("cannot collate {}: {}",
                                outer == nullptr ? "the samples" : "field " + text(), problem));
  }

  [[noreturn]] void mismatch(const std::string& first, const std::string& other, std::size_t index,
                             const char* advice = "") const {
    fail(fmt::format("sample 0 of the batch has {}, sample {} has {}.{}", first, index, other,
                     advice));
  }

  std::string advice_for_lists() const {
    if (outer == nullptr) return " Only tensors can be padded, so make tensors of them.";
    if (outer->outer != nullptr) return outer->advice_for_lists();
    return fmt::format(" To pad lists of numbers, call collate(pad_value={{{}: 0}}).",
                       to_string(key));
  }

  const Path* outer = nullptr;
  Value key{};
  /// The pad value that was given for this field by name, or for the field that holds it.
  const Value* padding = nullptr;
};

bool is_number(const Value& value) {
  return value.is(Kind::kBool) || value.is(Kind::kInt) || value.is(Kind::kFloat);
}

template <class T>
Tensor numbers_as(const List& numbers, Allocator& allocator) {
  Tensor result = Tensor::empty(dtype_of<T>(), {std::ssize(numbers)}, allocator);
  T* out = result.data<T>();
  for (const Value& number : numbers) {
    *out++ = number.is(Kind::kInt)     ? static_cast<T>(number.as_int())
             : number.is(Kind::kFloat) ? static_cast<T>(number.as_float())
                                       : static_cast<T>(number.as_bool());
  }
  return result;
}

/// A bool, an int or a float as a tensor without dimensions, if `dtype` can hold it.
std::optional<Tensor> scalar_of(const Value& number, DType dtype) {
  Tensor scalar = Tensor::empty(dtype, {});
  const auto whole = as_whole_number(number);
  try {
    store_number(dtype, whole ? static_cast<long double>(*whole) : number.as_float(),
                 scalar.storage().data());
    return scalar;
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

/// The type in which PyTorch stacks tensors, some of which may be plain numbers. But if the tensors
/// have one type, and that can hold the numbers, it stays.
DType stacked_dtype(const List& column, const Path& path) {
  const auto is_tensor = [](const Value& value) { return value.is(Kind::kTensor); };
  DType dtype = std::ranges::find_if(column, is_tensor)->as_tensor().dtype();
  const auto widen = [&](DType other, std::size_t index) {
    const auto common = common_dtype(dtype, other);
    if (!common) {
      path.fail(fmt::format(
          "{} and the {} of sample {} of the batch have no common dtype. Convert them to one in a "
          "map before batch().",
          name_of(dtype), name_of(other), index));
    }
    dtype = *common;
  };
  const auto suits = [&](const Value& value) {
    return is_tensor(value) ? value.as_tensor().dtype() == dtype
                            : scalar_of(value, dtype).has_value();
  };
  if (std::ranges::all_of(column, suits)) return dtype;

  if (column[0].is(Kind::kFloat)) dtype = DType::kFloat64;
  // Where PyTorch has no rule, as after a tensor, a number takes the others' type if it fits.
  const bool has_rule =
      !is_tensor(column[0]) || column[0].as_tensor().framework() == Framework::kNumpy;
  // A float comes first, since it also joins integers that have no type in common.
  if (has_rule && std::ranges::count(column, Kind::kFloat, &Value::kind) > 0) {
    widen(DType::kFloat32, 0);
  }
  for (std::size_t i = 0; i < column.size(); ++i) {
    if (is_tensor(column[i])) widen(column[i].as_tensor().dtype(), i);
  }
  for (std::size_t i = 0; i < column.size(); ++i) {
    if (is_tensor(column[i])) continue;
    const DType own = column[i].is(Kind::kBool)  ? DType::kBool
                      : column[i].is(Kind::kInt) ? DType::kInt64
                                                 : DType::kFloat32;
    if ((has_rule && common_dtype(dtype, own)) || !scalar_of(column[i], dtype)) widen(own, i);
  }
  return dtype;
}

/// The memory of each tensor if all were made channels-last, and else nothing.
List channels_last_memory(const List& tensors) {
  List memory;
  for (const Value& tensor : tensors) {
    std::optional<Tensor> stored = chosen_channels_last(tensor.as_tensor());
    if (!stored) return {};
    memory.emplace_back(std::move(*stored));
  }
  return memory;
}

/// A misspelt name would leave its lists to be transposed, as lists of one length are.
void check_padded_fields(const Value& sample, const Dict& pad_values) {
  for (const auto& [name, padding] : pad_values) {
    const bool is_place = name.is(Kind::kInt) && name.as_int() >= 0;
    std::string problem = "is a " + sample.type_name();
    try {
      if (sample.is(Kind::kDict) || (sample.is_sequence() && is_place)) {
        sample[name];
        continue;
      }
    } catch (const std::out_of_range& missing) {
      problem = fmt::format("has {}", missing.what());
    }
    Path().fail(
        fmt::format("pad_value names {}, but sample 0 of the batch {}", to_string(name), problem));
  }
}

/// `samples` as rows whose columns can be gathered, if they are.
std::optional<RowSelection> selection_of(const List& samples) {
  return Collation::has_added_rules() ? std::nullopt : RowSelection::of(samples);
}

class Collator {
 public:
  explicit Collator(const Collation& rules) : rules_(rules) {}

  /// `listing` is the kind that holds what is not stacked. PyTorch makes it a tuple under a
  /// sequence.
  Value collate(List column, const Path& path, Kind listing) const {
    if ((kinds_with_rules & bit_of(column[0].kind())) != 0) {
      if (auto result = registered_rules.load()(column, listing)) return std::move(*result);
    }
    const auto listed = [&] {
      return listing == Kind::kTuple ? Value::tuple(std::move(column)) : Value(std::move(column));
    };
    std::uint32_t kinds = 0;
    for (const Value& value : column) kinds |= bit_of(value.kind());
    if ((kinds & bit_of(Kind::kNone)) != 0) return listed();
    if (kinds == bit_of(Kind::kInt)) return numbers_as<std::int64_t>(column, rules_.allocator);
    const ObjectPtr prototype = column[0].is(Kind::kObject) ? column[0].as_object() : nullptr;
    if ((kinds & bit_of(Kind::kObject)) != 0) {
      List plain;
      for (const Value& value : column) plain.push_back(unpacked(value));
      if (!plain[0].is(Kind::kObject) && !plain[0].is(Kind::kStr)) column = std::move(plain);
    }
    if (path.padding != nullptr) make_tensors(column, path);
    const Value& first = column[0];
    if (is_number(first) || first.is(Kind::kTensor)) return numeric(column, path);
    if (!first.is(Kind::kDict) && !first.is_sequence()) return listed();
    Value result = first.is(Kind::kDict) ? dicts(column, path) : sequences(column, path);
    return prototype ? prototype->repack(std::move(result)) : result;
  }

  Value rows(const RowSelection& selection, const Path& path) const {
    Dict result;
    for (const Value& key : selection.names()) {
      std::optional<Tensor> stacked = selection.stack(result.size(), rules_.allocator);
      result.append(
          key, stacked ? Value(std::move(*stacked))
                       : collate(selection.cells(result.size()), inside(path, key), Kind::kList));
    }
    return result;
  }

 private:
  Path inside(const Path& path, const Value& key) const {
    const bool may_be_named = path.outer == nullptr && rules_.pad_values != nullptr;
    return {&path, key, may_be_named ? rules_.pad_values->find(key) : path.padding};
  }

  /// Turns the lists among `column` into tensors. An empty one is like the others in type and rank.
  void make_tensors(List& column, const Path& path) const {
    TensorSpec empty{path.padding->is(Kind::kInt) ? DType::kInt64 : DType::kFloat64, {0}};
    for (Value& value : column) {
      if (value.is_sequence() && !value.as_list().empty()) {
        value = collate(std::move(value).take_list(), path, Kind::kList);
        if (!value.is(Kind::kTensor)) path.fail("only lists of numbers can be padded");
      }
      if (value.is(Kind::kTensor) && value.as_tensor().size() > 0) {
        empty = {value.as_tensor().dtype(), Shape(value.as_tensor().ndim())};
      }
    }
    for (Value& value : column) {
      if (value.is_sequence()) value = Tensor::empty(empty.dtype, empty.shape);
    }
  }

  Value numeric(List& column, const Path& path) const {
    Kind widest = Kind::kBool;
    for (std::size_t i = 0; i < column.size(); ++i) {
      if (!is_number(column[i]) && !column[i].is(Kind::kTensor)) {
        path.mismatch("type " + column[0].type_name(), "type " + column[i].type_name(), i);
      }
      widest = std::max(widest, column[i].kind());
    }
    if (widest == Kind::kBool) return numbers_as<bool>(column, rules_.allocator);
    if (widest == Kind::kInt) return numbers_as<std::int64_t>(column, rules_.allocator);
    // Also if an int comes first, where PyTorch would round them all to float32.
    if (widest == Kind::kFloat) return numbers_as<double>(column, rules_.allocator);
    const DType dtype = stacked_dtype(column, path);
    for (Value& value : column) {
      if (is_number(value)) {
        value = scalar_of(value, dtype).value();
      } else if (value.as_tensor().dtype() != dtype) {
        value = promoted(value.as_tensor(), dtype);
      }
    }
    return tensors(column, path);
  }

  Value tensors(const List& column, const Path& path) const {
    const Tensor& first = column[0].as_tensor();
    std::optional<long double> pad_value = rules_.pad_value;
    if (const Value* own = path.padding) {
      pad_value = own->is(Kind::kInt) ? static_cast<long double>(own->as_int()) : own->as_float();
    }
    Shape extents = first.shape();
    for (std::size_t i = 1; i < column.size(); ++i) {
      const Tensor& other = column[i].as_tensor();
      if (other.shape() == first.shape()) continue;
      if (!pad_value || other.ndim() != first.ndim()) {
        path.mismatch("shape " + to_string(first.shape()), "shape " + to_string(other.shape()), i,
                      other.ndim() != first.ndim()   ? ""
                      : rules_.pad_values != nullptr ? " Add the field to pad_value to pad them."
                                                     : " Pass pad_value to collate() to pad them.");
      }
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        extents[axis] = std::max(extents[axis], other.shape()[axis]);
      }
    }
    if (const List stored = channels_last_memory(column); !stored.empty()) {
      return as_channels_last(tensors(stored, path).as_tensor());
    }
    if (std::ranges::count(rules_.placed, first.spec(), &Output::spec) > 0) {
      if (auto whole = join_adjacent(column)) return *whole;
    }
    return stack(column, extents, pad_value.value_or(0), rules_.allocator);
  }

  Value dicts(const List& column, const Path& path) const {
    if (const auto selection = selection_of(column)) return rows(*selection, path);
    const Dict& first = column[0].as_dict();
    for (std::size_t i = 1; i < column.size(); ++i) {
      if (!column[i].is(Kind::kDict))
        path.mismatch("type dict", "type " + column[i].type_name(), i);
      if (column[i].as_dict().size() != first.size()) keys_differ(column, i, path);
    }
    Dict result;
    for (const auto& [key, unused] : first) {
      List field;
      field.reserve(column.size());
      for (const Value& sample : column) {
        const Value* value = sample.as_dict().find(key);
        if (value == nullptr) keys_differ(column, field.size(), path);
        field.push_back(*value);
      }
      result.append(key, collate(std::move(field), inside(path, key), Kind::kList));
    }
    return result;
  }

  /// Names a field that only one of the first sample and sample `index` has.
  [[noreturn]] static void keys_differ(const List& column, std::size_t index, const Path& path) {
    for (const auto& [has, lacks] : {std::pair<std::size_t, std::size_t>{0, index}, {index, 0}}) {
      try {
        for (const auto& field : column[has].as_dict()) column[lacks].as_dict().at(field.first);
      } catch (const std::out_of_range& missing) {
        path.fail(fmt::format("unlike sample {} of the batch, sample {} has {}", has, lacks,
                              missing.what()));
      }
    }
    path.fail(fmt::format("sample 0 or sample {} of the batch has a field twice", index));
  }

  Value sequences(const List& column, const Path& path) const {
    const std::size_t size = column[0].as_list().size();
    for (std::size_t i = 1; i < column.size(); ++i) {
      if (!column[i].is_sequence()) {
        path.mismatch("type " + column[0].type_name(), "type " + column[i].type_name(), i);
      }
      if (column[i].as_list().size() != size) {
        path.mismatch(fmt::format("length {}", size),
                      fmt::format("length {}", column[i].as_list().size()), i,
                      path.advice_for_lists().c_str());
      }
    }
    List result;
    for (std::size_t index = 0; index < size; ++index) {
      List field;
      field.reserve(column.size());
      for (const Value& sample : column) field.push_back(sample.as_list()[index]);
      result.push_back(collate(std::move(field), inside(path, index), Kind::kTuple));
    }
    return result;
  }

  const Collation& rules_;
};

}  // namespace

void set_collate_rules(CollateRules rules, std::span<const Kind> kinds) {
  std::uint32_t bits = 0;
  for (const Kind kind : kinds) bits |= bit_of(kind);
  registered_rules = rules;
  kinds_with_rules = bits;
}

bool Collation::has_added_rules() { return (kinds_with_rules & ~bit_of(Kind::kObject)) != 0; }

Value Collation::operator()(const RowSelection& rows) const {
  if (pad_values != nullptr) {
    Dict example;
    for (const Value& name : rows.names()) example.append(name, {});
    check_padded_fields(example, *pad_values);
  }
  return Collator(*this).rows(rows, {});
}

Value Collation::operator()(List samples) const {
  if (const auto rows = selection_of(samples)) {
    samples.clear();  // while they are in the cache
    return (*this)(*rows);
  }
  if (pad_values != nullptr) check_padded_fields(unpacked(samples[0]), *pad_values);
  return Collator(*this).collate(std::move(samples), {}, Kind::kList);
}

}  // namespace feedline::engine
