#include "operators/columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/node.h"
#include "files/file_contents.h"

namespace feedline::engine {
namespace {

using Kind = Value::Kind;

void check_key(const Value& key, const char* argument) {
  if (!key.is(Kind::kStr) && !key.is(Kind::kInt)) {
    throw TypeError(fmt::format("{} must be a key or an index, got {}", argument, key.type_name()));
  }
}

const Value& column_of(const Value& container, const Value& key) {
  if (!container.is(Kind::kDict) && !(container.is_sequence() && key.is(Kind::kInt))) {
    throw DataError(fmt::format("the sample is a {}, which has no column {}", container.type_name(),
                                to_string(key)));
  }
  try {
    return container[key];
  } catch (const std::out_of_range& missing) {
    throw DataError(fmt::format("the sample has {}", missing.what()));
  }
}

std::size_t index_in(const List& items, const Value& key) {
  const std::int64_t index = key.as_int();
  return static_cast<std::size_t>(index) + (index < 0 ? items.size() : 0);
}

/// Naming a file needs the input kept, which would make a user's function copy a dict to change it.
Value call_function(const Function& function, Value input, Call& call) {
  const bool is_users = function.traits().randomness == Randomness::kUser;
  const bool may_hold_file = input.is(Kind::kBytes) || (input.is(Kind::kDict) && !is_users);
  if (may_hold_file) return apply_naming_files(function, input, call);
  return function.apply(std::move(input), call);
}

}  // namespace

Columns::Columns(const Column& input, const Column& output) : input_(input), output_(output) {
  if (several()) {
    if (input.as_list().empty()) throw std::invalid_argument("input_col names no column");
    for (const Value& key : input.as_list()) check_key(key, "input_col");
  } else if (!input.is_none()) {
    check_key(input, "input_col");
  }
  if (output.is_none()) return;
  if (input.is_none()) throw std::invalid_argument("output_col needs an input_col");
  const List keys = output.is_sequence() ? output.as_list() : List{output};
  if (keys.empty()) throw std::invalid_argument("output_col names no column");
  for (const Value& key : keys) {
    check_key(key, "output_col");
    if (key != Value(-1) && std::ranges::count(keys, key) > 1) {
      throw std::invalid_argument(fmt::format("output_col has {} twice", to_string(key)));
    }
  }
  output_ = keys.size() == 1 ? keys[0] : Value::tuple(keys);
}

Column Columns::written() const {
  if (!output_.is_none()) return output_;
  return several() ? input_[0] : input_;
}

bool Columns::leaves(const Column& column) const {
  if (spreads()) {
    return std::ranges::all_of(
        output_.as_list(), [&](const Value& key) { return Columns(input_, key).leaves(column); });
  }
  const Column target = written();
  if (column.is_none() || target.is_none() || target == column) return false;
  if (several() && output_.is_none()) {
    // The other inputs go, and the items after them move up.
    return column.is(Kind::kStr) && std::ranges::count(input_.as_list(), column) == 0;
  }
  // Two indexes with different signs may name one item.
  return !column.is(Kind::kInt) || !target.is(Kind::kInt) ||
         (column.as_int() >= 0 && target.as_int() >= 0);
}

Value Columns::select(const Value& sample) const {
  if (input_.is_none()) return sample;
  const Value container = unpacked(sample);
  if (!several()) return column_of(container, input_);
  List arguments;
  for (const Value& key : input_.as_list()) arguments.push_back(column_of(container, key));
  return Value::tuple(std::move(arguments));
}

Value Columns::apply(const Function& function, Value sample, Call& call) const {
  if (input_.is_none()) return call_function(function, std::move(sample), call);
  const ObjectPtr object = sample.is(Kind::kObject) ? sample.as_object() : nullptr;
  Value container = unpacked(std::move(sample));
  call.spread = several();
  Value result = call_function(function, select(container), call);
  container = with_result(std::move(container), std::move(result));
  return object ? object->repack(std::move(container)) : container;
}

/// Without an output column, the result takes the first input's place and the other inputs go.
Value Columns::with_result(Value container, Value result) const {
  if (spreads()) return with_items(std::move(container), unpacked(std::move(result)));
  const Column target = written();
  List consumed;
  if (several() && output_.is_none()) {
    consumed.assign(input_.as_list().begin() + 1, input_.as_list().end());
  }
  if (container.is(Kind::kDict)) {
    Dict fields = std::move(container).take_dict();
    for (const Value& key : consumed) {
      if (key != target) fields.erase(key);
    }
    fields.set(target, std::move(result));
    return fields;
  }
  const bool appends = output_ == Value(-1);
  if (!appends) column_of(container, target);
  const bool is_tuple = container.is(Kind::kTuple);
  List items = std::move(container).take_list();
  List kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const auto is_here = [&](const Value& key) { return index_in(items, key) == i; };
    if (!appends && is_here(target)) {
      kept.push_back(result);
    } else if (std::ranges::none_of(consumed, is_here)) {
      kept.push_back(std::move(items[i]));
    }
  }
  if (appends) kept.push_back(std::move(result));
  return is_tuple ? Value::tuple(std::move(kept)) : Value(std::move(kept));
}

Value Columns::with_items(Value container, const Value& result) const {
  const List& keys = output_.as_list();
  if (!result.is_sequence() || result.as_list().size() != keys.size()) {
    const std::string size =
        result.is_sequence() ? fmt::format(" of {}", result.as_list().size()) : "";
    throw DataError(
        fmt::format("output_col is {}, so the function must return a tuple or a list of {}, but it "
                    "returned {}{}",
                    to_string(output_), keys.size(), result.type_name(), size));
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    container = Columns(input_, keys[i]).with_result(std::move(container), result.as_list()[i]);
  }
  return container;
}

Column column_at_source(const Node& node, Column column) {
  for (const Node* at = &node; column.is(Kind::kStr) && at->inputs().size() == 1;
       at = at->inputs()[0].get()) {
    const Columns* columns = columns_of_map(*at);
    // A map of the whole sample does not say what it did, and mostly keeps the fields' names.
    if (columns == nullptr || columns->input().is_none() || columns->leaves(column)) continue;
    column = columns->several() ? Column() : columns->input();
  }
  return column;
}

}  // namespace feedline::engine
