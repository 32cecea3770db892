// filter, and demux, which is several filters.

#include "feedline/core/internal/record_batch.h"
#include "operators/columns.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// Decides from a function's answer whether the sample stays.
using Verdict = std::function<bool(const Value& answer)>;

class FilterNode final : public Node, public PerSample {
 public:
  FilterNode(const NodePtr& input, std::string signature, FunctionPtr function, Columns columns,
             Verdict keeps, std::shared_ptr<const void> siblings = nullptr)
      : Node(calling(*function, {.name = {},
                                 .relation = Relation::kSelects,
                                 .signature = std::move(signature),
                                 .length = input->length().blurred(),
                                 .kind = kind::Filter{std::move(siblings)},
                                 .commutes = kWithLanes | kWithSplit}),
             {input}),
        function_(std::move(function)),
        columns_(std::move(columns)),
        blamed_(column_at_source(*input, columns_.input())),
        keeps_(std::move(keeps)) {}

  void process(const TaskContext& context, Samples& samples) const override {
    function_->enter([&] {
      context.each(samples, blamed_, [&](Sample& sample, std::size_t /*index*/) {
        Call call(context.call_setting(), sample.occurrence);
        call.spread = columns_.several();
        if (keeps_(function_->apply(columns_.select(sample.value), call))) {
          return detach_rows(sample.value);
        }
        sample.dropped = true;
        sample.value = {};
      });
    });
  }

 private:
  FunctionPtr function_;
  Columns columns_;
  Column blamed_;
  Verdict keeps_;
};

}  // namespace

Pipe Pipe::filter(const Callable& filter_fn, const Column& input_col) const {
  const auto keeps = [name = filter_fn.get()->traits().name](const Value& answer) {
    const auto number = as_whole_number(answer);
    if (number) return *number != 0;
    throw std::invalid_argument(
        fmt::format("the filter {} must return True or False, not {}", name, answer.type_name()));
  };
  return make_operator<FilterNode>({node_}, "filter", filter_fn.get(), Columns(input_col), keeps);
}

std::vector<Pipe> Pipe::demux(std::int64_t num_instances, const Callable& classifier_fn,
                              bool drop_none) const {
  at_least(1, num_instances, "num_instances");
  std::vector<Pipe> branches;
  const auto siblings = std::make_shared<char>();
  for (std::int64_t branch = 0; branch < num_instances; ++branch) {
    const auto keeps = [=](const Value& answer) {
      if (answer.is_none() && drop_none) return false;
      const auto number = as_whole_number(answer);
      if (number && *number >= 0 && *number < num_instances) return *number == branch;
      throw std::invalid_argument(fmt::format(
          "demux's classifier must return 0 to {}, not {}{}", num_instances - 1, to_string(answer),
          answer.is_none() ? ". Pass drop_none=True to leave such samples out." : ""));
    };
    branches.push_back(
        make_operator<FilterNode>({node_}, fmt::format("demux({} of {})", branch, num_instances),
                                  classifier_fn.get(), Columns({}), keeps, siblings));
  }
  return branches;
}

std::vector<Pipe> Pipe::fork(std::int64_t num_instances) const {
  return std::vector<Pipe>(at_least(1, num_instances, "num_instances"), *this);
}

}  // namespace feedline
