#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/task_context.h"

// What the operators' files have in common.

namespace feedline::engine {

/// `value`, unless it is below `least`: then a `std::invalid_argument` that names the argument.
std::uint64_t at_least(std::int64_t least, std::int64_t value, const char* argument);

/// The number in a bool, an int, or a tensor with one such element.
std::optional<std::int64_t> as_whole_number(const Value& answer);

/// The pipe that ends in `N(inputs, arguments...)`, where an operator with one input takes a
/// NodePtr. The arguments are kept, so that the engine can build the operator again over other
/// inputs.
template <class N, class... Arguments>
Pipe make_operator(const Node::Inputs& inputs, Arguments... arguments) {
  return Pipe(Node::build(inputs, [... kept = std::move(arguments)](const Node::Inputs& over) {
    if constexpr (std::is_constructible_v<N, Node::Inputs, Arguments...>) {
      return std::make_shared<N>(over, kept...);
    } else {
      return std::make_shared<N>(over[0], kept...);
    }
  }));
}

/// An operator that is only a stream, read by what `open` returns. It needs no class for its node.
Pipe make_stream(const Traits& traits, const Node::Inputs& inputs,
                 std::function<CursorPtr(const Context&)> open);

/// `traits` for a stage that runs `function`, with its name, randomness and cost.
Traits calling(const Function& function, Traits traits);

/// The name of a stage that calls `function`, if there is one, as in "groupby(user_id)".
std::string name_with(const char* name, const Callable& function);

std::vector<NodePtr> nodes_of(const Pipe& first, const std::vector<Pipe>& others);

/// The nearest node at or before `node` that matches, or null.
const Node* find_upstream(const Node& node, const std::function<bool(const Node&)>& matches);

/// Throws `std::invalid_argument`, naming `user`, if `input` cannot be the input of a
/// `kind::Lookup`.
void expect_fixed_positions(const Pipe& input, const char* user);

/// Throws `std::invalid_argument`, naming `user`, if the order of `input` changes between epochs.
void expect_no_random_order(const Pipe& input, const char* user);

/// `lookup`, followed by a shard point if its `input` has one. Each of its samples may come from
/// anywhere in the input, so that shard point can only mean the lookup's samples.
Pipe sharded_like(const Pipe& input, const Pipe& lookup);

/// `batch`, for an operator's own use: the lists are not meant as training steps.
Pipe group_samples(const Pipe& input, std::uint64_t size);

/// Every input of the context's stage.
std::vector<Input> open_inputs(const Context& context);
Value save_inputs(const std::vector<Input>& inputs);
void restore_inputs(std::vector<Input>& inputs, const Value& position);

/// `count` samples, of which number i is the next of `inputs[input_of(i)]`. It uses them all.
template <class F>
Samples interleave(std::span<Samples> inputs, std::size_t count, const F& input_of) {
  Samples samples(count);
  for (std::size_t i = count; i-- > 0;) {
    Samples& from = inputs[input_of(i)];
    samples[i] = std::move(from.back());
    from.pop_back();
  }
  return samples;
}

/// The occurrence of the `number`th element that a stage makes in a lane. With one lane it is what
/// an indexed pipe would give.
inline std::uint64_t occurrence_in(Lane lane, std::uint64_t number) {
  return number * lane.count + lane.index;
}

}  // namespace feedline::engine
