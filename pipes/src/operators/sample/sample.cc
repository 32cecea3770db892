#include <algorithm>
#include <cmath>

#include "feedline/core/internal/digest.h"
#include "feedline/core/internal/permutation.h"
#include "operators/labels/labels.h"
#include "operators/operator.h"
#include "operators/sample/weighted_draws.h"

namespace feedline {
namespace {

using namespace engine;

struct Sampling {
  std::uint64_t count;
  bool replacement;
  /// Null if all samples are equally likely.
  std::shared_ptr<const WeightedDraws> weighted{};
  std::string data{};
};

class SampleNode final : public Node, public Selecting {
 public:
  SampleNode(const NodePtr& input, const Sampling& sampling)
      : Node({.name = "sample",
              .relation = Relation::kSelects,
              .signature = fmt::format("sample({}{})", sampling.count,
                                       sampling.replacement ? "" : ", without replacement"),
              .data = sampling.data,
              .length = Length::of(sampling.count),
              .indexed = true,
              .kind = kind::Lookup{},
              .randomness = Randomness::kOrder,
              .cost = sampling.weighted ? Cost::kNative : Cost::kLight},
             {input}),
        sampling_(sampling) {}

  /// Every draw is a pass of its own over the input, which so augments a sample afresh each time.
  void route(const TaskContext& context, const Refs& refs, std::span<Refs> routes) const override {
    const std::uint64_t size = inputs()[0]->length().count;
    std::optional<Permutation> order;
    routes[0].reserve(refs.size());
    for (std::size_t i = 0; i < refs.size(); ++i) {
      const auto [number, pass] = refs[i];
      const std::uint64_t key = context.key(pass);
      Ref& drawn = routes[0].emplace_back(Ref{.pass = derive(~key, number)});
      if (sampling_.weighted) {
        drawn.index = sampling_.weighted->draw(key, number);
      } else if (sampling_.replacement) {
        drawn.index = Rng(derive(key, number)).below(size);
      } else {
        if (i == 0 || pass != refs[i - 1].pass) order.emplace(size, key);
        drawn.index = (*order)(number);
      }
    }
  }

 private:
  Sampling sampling_;
};

[[noreturn]] void refuse_weights(const std::string& found) {
  throw std::invalid_argument(
      "weights must be a number for each sample, or \"balanced\", but got " + found);
}

std::vector<double> numbers_in(const Tensor& tensor) {
  if (tensor.ndim() != 1) refuse_weights("the shape " + to_string(tensor.shape()));
  const Tensor flat = tensor.contiguous();
  const auto copy = [](auto values) { return std::vector<double>(values.begin(), values.end()); };
  if (flat.dtype() == DType::kFloat64) return copy(flat.values<double>());
  if (flat.dtype() == DType::kFloat32) return copy(flat.values<float>());
  if (flat.dtype() == DType::kInt64) return copy(flat.values<std::int64_t>());
  refuse_weights(fmt::format("{}. Convert them to float64", name_of(flat.dtype())));
}

std::vector<double> given_weights(const Pipe& pipe, const Value& weights) {
  std::vector<double> numbers;
  if (weights.is(Value::Kind::kTensor)) {
    numbers = numbers_in(weights.as_tensor());
  } else if (weights.is_sequence()) {
    for (const Value& item : weights.as_list()) {
      if (!item.is(Value::Kind::kInt) && !item.is(Value::Kind::kFloat))
        refuse_weights(to_string(item));
      numbers.push_back(item.as_float());
    }
  } else {
    refuse_weights(to_string(weights));
  }
  if (numbers.size() != pipe.size()) {
    throw std::invalid_argument(
        fmt::format("there are {} weights for {} samples", numbers.size(), pipe.size()));
  }
  expect_no_random_order(pipe, "sample with weights");
  return numbers;
}

std::vector<double> balanced_weights(const Pipe& pipe, const SampleOptions& options) {
  const Classes classes(labels_for(pipe, {options.labels, options.label_col}, "sample"));
  std::vector<double> weights(pipe.size());
  for (std::size_t number = 0; number < classes.size(); ++number) {
    const auto members = classes.members(number);
    for (const std::uint64_t member : members)
      weights[member] = 1 / static_cast<double>(members.size());
  }
  return weights;
}

/// Makes the largest weight 1, so that no sum overflows. Returns how many are above 0.
std::uint64_t normalize(std::vector<double>& weights) {
  const auto bad =
      std::ranges::find_if(weights, [](double x) { return !std::isfinite(x) || x < 0; });
  if (bad != weights.end()) {
    throw std::invalid_argument(
        fmt::format("weights must be finite and not negative, but weights[{}] is {}",
                    bad - weights.begin(), *bad));
  }
  const double largest = weights.empty() ? 0 : std::ranges::max(weights);
  if (largest == 0) throw std::invalid_argument("at least one weight must be above 0");
  for (double& weight : weights) weight /= largest;
  return static_cast<std::uint64_t>(std::ranges::count_if(weights, [](double x) { return x > 0; }));
}

void expect_enough(const Sampling& sampling, std::uint64_t available, const char* which) {
  if (sampling.count > 0 && available == 0)
    throw std::invalid_argument("sample cannot draw from an empty pipe");
  if (sampling.replacement || sampling.count <= available) return;
  throw std::invalid_argument(fmt::format(
      "sample cannot draw {} samples without replacement from the {} {}. Pass a smaller count.",
      sampling.count, available, which));
}

}  // namespace

Pipe Pipe::sample(std::optional<std::int64_t> count, const SampleOptions& options) const {
  require_labelled(*this, "sample");
  expect_fixed_positions(*this, "sample");
  Sampling sampling{count ? at_least(0, *count, "count") : size(), options.replacement};
  expect_enough(sampling, size(), "that the pipe has");
  if (!options.weights.is_none()) {
    std::vector<double> weights = options.weights == "balanced"
                                      ? balanced_weights(*this, options)
                                      : given_weights(*this, options.weights);
    expect_enough(sampling, normalize(weights), "whose weight is above 0");
    const std::string_view bytes(reinterpret_cast<const char*>(weights.data()),
                                 weights.size() * sizeof(double));
    sampling.data = fmt::format("{} weights ({})", weights.size(), Digest().add_text(bytes).hex());
    sampling.weighted = sampling.replacement
                            ? with_replacement(std::move(weights))
                            : without_replacement(std::move(weights), sampling.count);
  }
  return sharded_like(*this, make_operator<SampleNode>({node_}, sampling));
}

}  // namespace feedline
