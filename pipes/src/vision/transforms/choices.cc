// The transforms that choose among other transforms.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// Picks an index with a chance in proportion to its weight.
class Lottery {
 public:
  explicit Lottery(std::vector<double> weights) : ends_(std::move(weights)) {
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  }

  std::size_t draw(Rng& rng) const {
    return std::ranges::upper_bound(ends_, rng.uniform() * ends_.back()) - ends_.begin();
  }

 private:
  std::vector<double> ends_;
};

bool may_move(const Function& function) {
  const auto* native = dynamic_cast<const Transform*>(&function);
  if (native != nullptr) return native->whole().moves;
  const auto* choice = dynamic_cast<const Moving*>(&function);
  if (choice != nullptr) return !choice->random_moves().empty();
  return std::ranges::any_of(function.parts(),
                             [](const FunctionPtr& part) { return may_move(*part); });
}

/// A choice among functions of which some are no steps. A null one changes nothing.
class FunctionChoice final : public Function, public Moving {
 public:
  FunctionChoice(Traits traits, std::vector<FunctionPtr> options, Lottery lottery)
      : Function(std::move(traits)), options_(std::move(options)), lottery_(std::move(lottery)) {}

  Value apply(Value input, Call& call) const override {
    const FunctionPtr& chosen = options_[lottery_.draw(call.rng())];
    return chosen ? call_directly(*chosen, std::move(input)) : input;
  }

  std::vector<std::string> random_moves() const override {
    const auto moves = [](const FunctionPtr& option) { return option && may_move(*option); };
    if (std::ranges::none_of(options_, moves)) return {};
    return {traits().name};
  }

 private:
  std::vector<FunctionPtr> options_;
  Lottery lottery_;
};

Step one_of(std::vector<Step> options, Lottery lottery) {
  Step choice = in_turn(options);
  for (const Step& option : options) {
    if (option.size != choice.size) choice.size.reset();
    if (option.channels != choice.channels) choice.channels = Step::kVaries;
  }
  choice.random = true;
  choice.draw = [options = std::move(options), lottery = std::move(lottery)](
                    Edits& edits, Rng& rng) { options[lottery.draw(rng)].draw(edits, rng); };
  return choice;
}

FunctionPtr choose(std::string name, std::vector<FunctionPtr> options,
                   std::vector<double> weights) {
  std::vector<Step> steps;
  for (const FunctionPtr& option : options) {
    const auto* native = dynamic_cast<const Transform*>(option.get());
    if (option == nullptr) steps.push_back(in_turn({}));
    if (native != nullptr && !native->decodes() && !native->whole().floats) {
      steps.push_back(native->whole());
    }
  }
  Lottery lottery(std::move(weights));
  if (steps.size() == options.size()) {
    return transform(std::move(name), one_of(std::move(steps), std::move(lottery)));
  }
  const auto is_users = [](const FunctionPtr& option) {
    return option && option->traits().randomness == Randomness::kUser;
  };
  Function::Traits traits{.name = std::move(name),
                          .randomness = std::ranges::any_of(options, is_users)
                                            ? Randomness::kUser
                                            : Randomness::kNative,
                          .interpreted = any_interpreted(options)};
  return std::make_shared<FunctionChoice>(std::move(traits), std::move(options),
                                          std::move(lottery));
}

}  // namespace

FunctionPtr random_apply(const std::vector<Callable>& transforms, double p) {
  constexpr const char* kName = "RandomApply";
  require(!transforms.empty(), kName, "give at least one transform");
  require_probability(p, kName);
  return choose(kName, {compose(transforms), nullptr}, {p, 1 - p});
}

FunctionPtr random_choice(const std::vector<Callable>& transforms, std::vector<double> weights) {
  constexpr const char* kName = "RandomChoice";
  require(!transforms.empty(), kName, "give at least one transform");
  if (weights.empty()) weights.assign(transforms.size(), 1);
  require(weights.size() == transforms.size(), kName, "p must have one weight for each transform");
  require(std::isnormal(std::accumulate(weights.begin(), weights.end(), 0.0)) &&
              std::ranges::min(weights) >= 0,
          kName, "the weights in p must be finite and not negative, and not all 0");
  std::vector<FunctionPtr> options(transforms.size());
  std::ranges::transform(transforms, options.begin(), &Callable::get);
  return choose(kName, std::move(options), std::move(weights));
}

}  // namespace feedline::vision
