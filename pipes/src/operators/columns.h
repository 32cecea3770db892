#pragma once

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// Which part of a sample a function sees, and where its result goes.
class Columns {
 public:
  /// Throws `std::invalid_argument`.
  explicit Columns(const Column& input, const Column& output = {});

  const Column& input() const noexcept { return input_; }

  /// The column that the result is written to, or a tuple of them. None for the whole sample.
  Column written() const;

  /// Whether the result's items go to several columns.
  bool spreads() const noexcept { return output_.is_sequence(); }

  /// Whether the result takes the place of the one thing that the function was given.
  bool in_place() const { return !several() && written() == input_; }
  bool several() const noexcept { return input_.is_sequence(); }

  /// Whether `column` of the result is sure to be `column` of the sample.
  bool leaves(const Column& column) const;

  /// The function's argument: a tuple if there are several columns. Throws DataError.
  Value select(const Value& sample) const;

  /// `container`, which is unpacked, with `result` in the written column. Throws DataError.
  Value with_result(Value container, Value result) const;

  /// `sample` after `function`. A named tuple or a mapping keeps its type.
  Value apply(const Function& function, Value sample, Call& call) const;

 private:
  Value with_items(Value container, const Value& result) const;

  Column input_;
  Column output_;
};

/// The columns of a `map`, or null for any other node.
const Columns* columns_of_map(const Node& node);

/// The field of a source's sample that `column` of `node`'s samples was made from, as far as the
/// maps between them say. None if there is no single one.
Column column_at_source(const Node& node, Column column);

}  // namespace feedline::engine
