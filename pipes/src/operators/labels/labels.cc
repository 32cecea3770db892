#include "operators/labels/labels.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>

#include "feedline/core/internal/digest.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/pipes/internal/runner.h"
#include "operators/columns.h"
#include "operators/operator.h"

namespace feedline {
namespace engine {
namespace {

std::optional<double> as_real_number(const Value& plain) {
  if (plain.is(Value::Kind::kFloat)) return plain.as_float();
  if (!plain.is(Value::Kind::kTensor) || plain.as_tensor().size() != 1) return std::nullopt;
  const Tensor tensor = plain.as_tensor().contiguous();
  if (tensor.dtype() == DType::kFloat32) return tensor.values<float>()[0];
  if (tensor.dtype() == DType::kFloat64) return tensor.values<double>()[0];
  return std::nullopt;
}

std::optional<Value> as_label(const Value& value) {
  Value plain = unpacked(value);
  if (plain.is(Value::Kind::kStr) || plain.is(Value::Kind::kBytes)) return plain;
  if (const auto whole = as_whole_number(plain)) return *whole;
  // Tables of features often keep the class among them, as a float.
  const auto real = as_real_number(plain);
  if (!real || std::trunc(*real) != *real || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::string no_label(const Value& value) {
  constexpr std::size_t kShown = 60;
  return "a label is a whole number or a string, not " + to_string(value).substr(0, kShown);
}

bool label_precedes(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return a.kind() < b.kind();
  if (a.is(Value::Kind::kInt)) return a.as_int() < b.as_int();
  return a.is(Value::Kind::kStr) ? a.as_str() < b.as_str()
                                 : a.as_bytes().view() < b.as_bytes().view();
}

void check_label_col(const Column& label_col) {
  if (label_col.is(Value::Kind::kStr) || label_col.is(Value::Kind::kInt)) return;
  throw TypeError("label_col must be a key or an index, got " + label_col.type_name());
}

/// Whether element i has the label of its input's element i.
bool passes_label(const Stage& stage, const Column& column) {
  if (stage.traits().is<kind::Cache>()) return true;
  const Columns* columns = columns_of_map(*stage.node);
  if (columns == nullptr) return false;
  // A map of an index works on tuples, where the usual name stands for an index too.
  const bool on_tuples = columns->written().is(Value::Kind::kInt);
  return columns->leaves(on_tuples ? label_place(List(2), column) : column);
}

/// For a `zip`: the input whose elements are the labels.
std::optional<StageId> zipped_input(const Stage& stage, const Column& column) {
  if (stage.traits().relation != Relation::kPairs) return std::nullopt;
  const Column place = label_place(List(stage.inputs.size()), column);
  if (!place.is(Value::Kind::kInt)) return std::nullopt;
  const auto input =
      static_cast<std::size_t>(place.as_int()) + (place.as_int() < 0 ? stage.inputs.size() : 0);
  return input < stage.inputs.size() ? std::optional(stage.inputs[input]) : std::nullopt;
}

/// Follows elements upstream for as long as their label cannot have changed, and reads it there.
class LabelFinder {
 public:
  LabelFinder(const Pipe& pipe, Framework tensors)
      : runner_(std::make_shared<Plan>(pipe, PlanOptions{.tensors = tensors})) {}

  /// A sample for each of `refs`, whose value is its label.
  Samples find(const Refs& refs, const Column& column) {
    return find(runner_.plan().root(), refs, column);
  }

 private:
  Samples find(StageId id, const Refs& refs, const Column& column) {
    const Stage& stage = runner_.plan()[id];
    if (LabelFinder* cheaper = narrowed(id, column)) return cheaper->find(refs, column);
    if (passes_label(stage, column)) return find(stage.inputs[0], refs, column);
    if (const auto input = zipped_input(stage, column)) return find(*input, refs, {});
    const bool selects = stage.traits().relation == Relation::kSelects;
    return selects ? select(id, refs, column) : read(id, refs, column);
  }

  LabelFinder* narrowed(StageId id, const Column& column) {
    const auto [entry, fresh] = narrowed_.try_emplace({id, to_string(column)});
    const auto* source = runner_.plan()[id].find<LabelSource>();
    if (fresh && source != nullptr) {
      if (const auto pipe = source->narrowed(column)) {
        entry->second = std::make_unique<LabelFinder>(*pipe, runner_.plan().options().tensors);
      }
    }
    return entry->second.get();
  }

  Samples select(StageId id, const Refs& refs, const Column& column) {
    const Stage& stage = runner_.plan()[id];
    const Task task{.key = epoch_key(0, 0)};
    const TaskContext context(runner_.plan(), id, task, runner_.allocator(), nullptr);
    std::vector<Refs> routes(stage.inputs.size());
    stage.reader->route(context, refs, routes);
    std::vector<Samples> inputs(routes.size());
    for (std::size_t i = 0; i < routes.size(); ++i) {
      if (!routes[i].empty()) inputs[i] = find(stage.inputs[i], routes[i], column);
    }
    return stage.reader->read(context, refs, inputs);
  }

  Samples read(StageId id, const Refs& refs, const Column& column) {
    Result result = runner_.run({.top = id, .bottom = id, .key = epoch_key(0, 0), .refs = refs});
    if (result.error) std::rethrow_exception(result.error);
    for (Sample& sample : result.samples) {
      if (sample.error) std::rethrow_exception(sample.error);
      try {
        sample.value = label_in(sample.value, column);
      } catch (const DataError& error) {
        throw error.at(runner_.plan().describe(sample.origin))
            .advise("Name the column with label_col, or pass the labels themselves.");
      }
    }
    return std::move(result.samples);
  }

  static Value label_in(const Value& sample, const Column& column) {
    const Value plain = column.is_none() ? sample : unpacked(sample);
    const Value value = Columns(label_place(plain, column)).select(plain);
    auto label = as_label(value);
    if (!label) throw DataError(no_label(value));
    return std::move(*label);
  }

  Runner runner_;
  /// By stage and column. Null where the stage has nothing cheaper.
  std::map<std::pair<StageId, std::string>, std::unique_ptr<LabelFinder>> narrowed_;
};

}  // namespace

Column label_place(const Value& sample, const Column& label_col) {
  static const Column usual = LabelOptions{}.label_col;
  const bool is_pair = sample.is_sequence() && sample.as_list().size() == 2;
  return is_pair && label_col == usual ? Column(1) : label_col;
}

void require_labelled(const Pipe& pipe, const char* user) {
  if (pipe.indexed() && pipe.node()->length().known()) return;
  throw std::invalid_argument(fmt::format(
      "{} needs a finite, indexed pipe, and this one is {}. ImageFolder, SequenceWrapper and plain "
      "local tars are indexed until a stage such as filter.",
      user, pipe.indexed() ? "endless" : "a stream"));
}

List as_labels(const Value& values, const char* argument) {
  const Value plain = unpacked(values);
  List labels;
  if (plain.is_sequence()) {
    labels = plain.as_list();
  } else if (plain.is(Value::Kind::kTensor) && plain.as_tensor().ndim() > 0) {
    const Tensor rows = plain.as_tensor().contiguous();
    labels.resize(static_cast<std::size_t>(rows.shape()[0]));
    for (std::int64_t i = 0; i < ssize(labels); ++i) {
      const Value row = rows.row(i);
      labels[i] = as_label(row).value_or(row);
    }
  } else {
    throw TypeError(
        fmt::format("{} must be a list or a tensor, got {}", argument, values.type_name()));
  }
  for (std::size_t i = 0; i < labels.size(); ++i) {
    auto label = as_label(labels[i]);
    if (!label) throw TypeError(fmt::format("{}[{}]: {}", argument, i, no_label(labels[i])));
    labels[i] = std::move(*label);
  }
  return labels;
}

List labels_for(const Pipe& pipe, const LabelOptions& options, const char* user) {
  require_labelled(pipe, user);
  check_label_col(options.label_col);
  if (options.labels.is_none()) return labels_of(pipe, options.label_col);
  List labels = as_labels(options.labels, "labels");
  if (labels.size() != pipe.size()) {
    throw std::invalid_argument(
        fmt::format("there are {} labels for {} samples", labels.size(), pipe.size()));
  }
  return labels;
}

Classes::Classes(const List& labels) : members_(labels.size()) {
  std::iota(members_.begin(), members_.end(), 0);
  std::ranges::stable_sort(members_, label_precedes, [&](std::uint64_t position) -> const Value& {
    return labels[position];
  });
  Digest digest;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Value& label = labels[members_[i]];
    if (labels_.empty() || label != labels_.back()) {
      labels_.push_back(label);
      starts_.push_back(i);
    }
    digest.add_number(members_[i]).add_number(labels_.size());
  }
  starts_.push_back(members_.size());
  digest_ = digest.value();
}

std::optional<std::size_t> Classes::find(const Value& label) const {
  const auto found = std::ranges::lower_bound(labels_, label, label_precedes);
  if (found == labels_.end() || *found != label) return std::nullopt;
  return found - labels_.begin();
}

}  // namespace engine

List labels_of(const Pipe& pipe, const Column& label_col, Framework tensors) {
  // Few enough that whole samples, where they must be read, take little memory.
  constexpr std::uint64_t kAtOnce = 64;
  engine::require_labelled(pipe, "finding labels");
  engine::check_label_col(label_col);
  engine::LabelFinder finder(pipe, tensors);
  List labels;
  labels.reserve(pipe.size());
  using Clock = std::chrono::steady_clock;
  auto slow_from = Clock::now() + std::chrono::seconds(30);
  while (labels.size() < pipe.size()) {
    io::check_interrupt();
    if (Clock::now() > slow_from) {
      slow_from = Clock::time_point::max();
      warn(
          fmt::format("reading samples to find their labels is slow: {} of {} so far. Pass labels= "
                      "(or to sample, weights=), or give "
                      "earlier maps an input_col.",
                      labels.size(), pipe.size()));
    }
    engine::Refs refs(std::min(kAtOnce, pipe.size() - labels.size()));
    for (std::size_t i = 0; i < refs.size(); ++i) refs[i].index = labels.size() + i;
    for (engine::Sample& found : finder.find(refs, label_col)) {
      labels.push_back(std::move(found.value));
    }
  }
  return labels;
}

}  // namespace feedline
