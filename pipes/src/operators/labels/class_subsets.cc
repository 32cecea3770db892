// split_classes and select_classes.

#include <algorithm>

#include "feedline/core/internal/digest.h"
#include "feedline/core/internal/permutation.h"
#include "feedline/pipes/sources.h"
#include "operators/labels/labels.h"
#include "operators/operator.h"
#include "operators/weights.h"

namespace feedline {
namespace {

using namespace engine;

/// The samples of some classes, in their input's order.
struct Subset {
  std::vector<std::uint64_t> positions;
  std::shared_ptr<const List> input_labels;
  Column label_col;
};

std::string signature_of(const Subset& subset) {
  Digest digest;
  for (const std::uint64_t position : subset.positions) digest.add_number(position);
  return fmt::format("classes({} samples, {})", subset.positions.size(), digest.hex());
}

class SubsetNode final : public Node, public Selecting, public LabelSource {
 public:
  SubsetNode(const NodePtr& input, const char* name, std::shared_ptr<const Subset> subset)
      : Node({.name = name,
              .relation = Relation::kSelects,
              .signature = signature_of(*subset),
              .length = Length::of(subset->positions.size()),
              .indexed = true,
              .cost = Cost::kLight},
             {input}),
        subset_(std::move(subset)) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) inputs[0].push_back({subset_->positions[ref.index], ref.pass});
  }

  /// The labels that it was made by need not be found, or given, a second time.
  std::optional<Pipe> narrowed(const Column& column) const override {
    if (column != subset_->label_col) return std::nullopt;
    return sequence(std::ssize(subset_->positions), [subset = subset_](const Value& index) {
      const std::uint64_t position = subset->positions[index.as_int()];
      return Value(Dict{{subset->label_col, (*subset->input_labels)[position]}});
    });
  }

 private:
  std::shared_ptr<const Subset> subset_;
};

/// A pipe with its classes, from which subsets are cut.
class Labelled {
 public:
  Labelled(const Pipe& pipe, const LabelOptions& options, const char* name)
      : pipe_(in_fixed_order(pipe, name)),
        name_(name),
        label_col_(options.label_col),
        labels_(std::make_shared<const List>(labels_for(pipe, options, name))),
        classes_(*labels_) {}

  const Classes& classes() const noexcept { return classes_; }

  Pipe subset(const std::vector<std::size_t>& numbers) const {
    std::vector<std::uint64_t> positions;
    for (const std::size_t number : numbers) {
      const auto members = classes_.members(number);
      positions.insert(positions.end(), members.begin(), members.end());
    }
    std::ranges::sort(positions);
    positions.erase(std::ranges::unique(positions).begin(), positions.end());
    return make_operator<SubsetNode>(
        {pipe_.node()}, name_,
        std::make_shared<const Subset>(Subset{std::move(positions), labels_, label_col_}));
  }

 private:
  static Pipe in_fixed_order(const Pipe& pipe, const char* name) {
    expect_no_random_order(pipe, name);
    return pipe;
  }

  Pipe pipe_;
  const char* name_;
  Column label_col_;
  std::shared_ptr<const List> labels_;
  Classes classes_;
};

}  // namespace

std::vector<Pipe> Pipe::split_classes(const std::vector<double>& weights, std::uint64_t seed,
                                      const LabelOptions& options) const {
  total_weight(weights);
  const Labelled labelled(*this, options, "split_classes");
  const std::size_t count = labelled.classes().size();
  const Permutation order(count, scramble(seed));
  std::vector<Pipe> parts;
  std::uint64_t dealt = 0;
  for (const std::uint64_t size : apportion(weights, count)) {
    std::vector<std::size_t> numbers(size);
    std::ranges::generate(numbers, [&] { return order(dealt++); });
    parts.push_back(labelled.subset(numbers));
  }
  return parts;
}

Pipe Pipe::select_classes(const List& classes, const LabelOptions& options) const {
  const List wanted = as_labels(classes, "classes");
  const Labelled labelled(*this, options, "select_classes");
  std::vector<std::size_t> numbers;
  for (const Value& label : wanted) {
    const auto number = labelled.classes().find(label);
    if (!number) {
      const std::string example = size() == 0 ? "none" : to_string(labelled.classes().label(0));
      throw std::invalid_argument(fmt::format("no sample has the label {}. The first label is {}.",
                                              to_string(label), example));
    }
    numbers.push_back(*number);
  }
  return labelled.subset(numbers);
}

}  // namespace feedline
