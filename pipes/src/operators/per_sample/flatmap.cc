// flatmap, and map_batches, which is a flatmap over batches.

#include "operators/columns.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class ListGenerator final : public Generator {
 public:
  explicit ListGenerator(List items) : items_(std::move(items)) {}

  std::optional<Value> next() override {
    if (taken_ == items_.size()) return std::nullopt;
    return std::move(items_[taken_++]);
  }

 private:
  List items_;
  std::size_t taken_ = 0;
};

/// What Python's `for` would give.
std::unique_ptr<Generator> items_of(Value value, const std::string& function) {
  List items;
  if (value.is_sequence()) {
    items = std::move(value).take_list();
  } else if (value.is(Value::Kind::kTensor) && value.as_tensor().ndim() > 0) {
    // A foreign array may be read-only, or its owner's to keep unchanged.
    const Tensor& whole = value.as_tensor();
    const Tensor rows = whole.original() ? whole.clone() : whole.contiguous();
    for (std::int64_t row = 0; row < rows.shape()[0]; ++row) items.emplace_back(rows.row(row));
  } else if (value.is(Value::Kind::kDict)) {
    for (const auto& field : value.as_dict()) items.push_back(field.first);
  } else {
    auto generator = value.is(Value::Kind::kObject) ? value.as_object()->iterate() : nullptr;
    if (generator) return generator;
    throw TypeError(
        fmt::format("{} must return a list or a generator, not {}", function, value.type_name()));
  }
  return std::make_unique<ListGenerator>(std::move(items));
}

/// A dict of equally long columns, such as a tokenizer returns for a batch, as a dict for each row.
List rows_of(const Dict& columns, const std::string& function) {
  std::vector<Dict> rows;
  for (const auto& [name, column] : columns) {
    const auto items = items_of(column, fmt::format("for {}, {}", to_string(name), function));
    const bool is_first = name == columns.begin()->first;
    std::size_t count = 0;
    for (; auto item = items->next(); ++count) {
      if (is_first) rows.emplace_back();
      if (count < rows.size()) rows[count].append(name, std::move(*item));
    }
    if (count != rows.size()) {
      throw TypeError(fmt::format("{} returned {} items for {}, but {} for {}", function,
                                  rows.size(), to_string(columns.begin()->first), count,
                                  to_string(name)));
    }
  }
  return {std::make_move_iterator(rows.begin()), std::make_move_iterator(rows.end())};
}

class FlatMapNode final : public Node, public Expanding {
 public:
  /// With `batched`, each input is a list of samples, and the columns apply to each of those.
  FlatMapNode(const NodePtr& input, FunctionPtr function, Columns columns, bool batched)
      : Node(calling(*function, {.name = {},
                                 .relation = Relation::kExpands,
                                 .signature = "flatmap",
                                 .length = input->length().blurred(),
                                 .kind = kind::Expand{},
                                 .commutes = kWithLanes}),
             {input}),
        function_(std::move(function)),
        columns_(std::move(columns)),
        batched_(batched) {}

  std::unique_ptr<Generator> expand(Value input, Call& call) const override {
    if (batched_) {
      List samples = std::move(input).take_list();
      for (Value& sample : samples) sample = columns_.select(sample);
      input = std::move(samples);
    } else {
      call.spread = columns_.several();
      input = columns_.select(input);
    }
    Value result = function_->apply(std::move(input), call);
    if (batched_) {
      const Value plain = unpacked(result);
      if (plain.is(Value::Kind::kDict)) result = rows_of(plain.as_dict(), traits().name);
    }
    return items_of(std::move(result), traits().name);
  }

  void enter(const std::function<void()>& calls) const override { function_->enter(calls); }

 private:
  FunctionPtr function_;
  Columns columns_;
  bool batched_;
};

}  // namespace

Pipe Pipe::flatmap(const Callable& fn, const Column& input_col) const {
  FunctionPtr function = fn ? fn.get() : named("flatmap", [](Value sample) { return sample; });
  return make_operator<FlatMapNode>({node_}, std::move(function), Columns(input_col), false);
}

Pipe Pipe::map_batches(const Callable& fn, std::int64_t batch_size, const Column& input_col) const {
  const Pipe groups = group_samples(*this, at_least(1, batch_size, "batch_size"));
  return make_operator<FlatMapNode>({groups.node()}, fn.get(), Columns(input_col), true);
}

}  // namespace feedline
