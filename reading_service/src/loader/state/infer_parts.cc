// A state of version 1 has one text for its whole pipe and one for its data, and those may be cut
// short. This finds the pipe that they came from by trying what each adjustable stage suggests.

#include <algorithm>
#include <map>

#include "loader/state/course.h"

namespace feedline::loading {
namespace {

/// It keeps a state that fits nothing from taking more than about a second.
constexpr std::size_t kMostGuesses = 10000;

/// Counts through pipes. All stages with one name take the same one of their suggestions, so that
/// sources that are built alike cost no more than one.
class Guesses {
 public:
  Guesses(const engine::Plan& plan, std::string_view text) {
    for (const engine::StageId id : plan.adjustables()) {
      const engine::Stage& stage = plan[id];
      const auto& builders = builders_[stage.node.get()] =
          stage.find<engine::Adjustable>()->forerunners(text, text.find("... (") != text.npos);
      Digit& digit = digits_[key_of(*stage.node)];
      digit.count = std::max(digit.count, builders.size());
    }
  }

  Pipe apply_to(const Pipe& pipe) const {
    std::map<const Node*, NodePtr> built;
    return Pipe(build(pipe.node(), built));
  }

  /// With `other_data`, it passes over the guesses that have the same sources as this one.
  bool advance(bool other_data) {
    for (auto& [key, digit] : digits_) {
      if ((key.first || !other_data) && ++digit.choice < digit.count) return true;
      digit.choice = 0;
    }
    return false;
  }

 private:
  struct Digit {
    std::size_t choice = 0;
    std::size_t count = 0;
  };

  /// The stages that choose among sources come last.
  using Key = std::pair<bool, std::string>;

  static Key key_of(const Node& node) {
    return {dynamic_cast<const engine::Naming*>(&node) != nullptr, node.traits().name};
  }

  NodePtr build(const NodePtr& node, std::map<const Node*, NodePtr>& built) const {
    if (const auto known = built.find(node.get()); known != built.end()) return known->second;
    Node::Inputs inputs = node->inputs();
    for (NodePtr& input : inputs) input = build(input, built);
    if (const auto own = builders_.find(node.get()); own != builders_.end()) {
      const std::size_t choice = digits_.at(key_of(*node)).choice;
      if (choice > 0 && choice < own->second.size()) {
        return built[node.get()] = Node::build(inputs, own->second[choice]);
      }
    }
    return built[node.get()] = inputs == node->inputs() ? node : node->over(inputs);
  }

  std::map<const Node*, std::vector<Node::Builder>> builders_;
  std::map<Key, Digit> digits_;
};

/// Only mixes had settings and states then, and their settings were their weights.
SavedParts parts_with(const engine::Plan& plan, const Value* weights) {
  std::map<std::uint64_t, std::uint64_t> mixes;  // their places, now and then
  for (std::size_t place = 0; place < plan.adjustables().size(); ++place) {
    const engine::Traits& traits = plan[plan.adjustables()[place]].traits();
    if (traits.is<engine::kind::Blend>()) mixes.emplace(place, mixes.size());
  }
  SavedParts parts = saved_parts(plan);
  for (SavedPart& part : parts) {
    for (auto& [place, settings] : part.adjustables) {
      const bool is_mix = mixes.contains(place);
      place = is_mix ? mixes[place] : mixes.size();
      if (!is_mix || weights == nullptr) continue;
      const Value& saved = engine::fields_of(*weights, mixes.size())[place];
      settings = settings[0].is_sequence() ? Value(List{saved, settings[1]}) : saved;
    }
  }
  return parts;
}

}  // namespace

SavedParts infer_parts(const Pipe& pipe, const engine::Plan& plan, const Dict& state,
                       const Value* weights) {
  const auto has = [&](const char* name, const std::string& text) {
    const Value* saved = state.find(name);
    return saved != nullptr && *saved == Value(abridged(text));
  };
  if (has("pipe", plan.signature()) && has("data", plan.data())) return parts_with(plan, weights);
  Guesses guesses(plan, state.at("pipe").as_str());
  bool other_data = !has("data", plan.data());
  for (std::size_t count = 0; count < kMostGuesses && guesses.advance(other_data); ++count) {
    const engine::Plan guess(guesses.apply_to(pipe), plan.options());
    other_data = !has("data", guess.data());
    if (!other_data && has("pipe", guess.signature())) return parts_with(guess, weights);
  }
  return {};
}

}  // namespace feedline::loading
