#include "feedline/pipes/internal/task.h"

#include <utility>

namespace feedline::engine {
namespace {

template <class T>
std::vector<T> cut_front(std::vector<T>& items, std::size_t count) {
  const auto end = items.begin() + static_cast<std::ptrdiff_t>(std::min(count, items.size()));
  std::vector<T> front(std::make_move_iterator(items.begin()), std::make_move_iterator(end));
  items.erase(items.begin(), end);
  return front;
}

}  // namespace

std::size_t Task::inputs_of(std::size_t count) const noexcept {
  // The input may be batches already.
  if (steps.empty() || steps.size() == refs.size() + samples.size()) return count;
  std::size_t inputs = 0;
  for (std::size_t i = 0; i < count; ++i) inputs += steps[i].size;
  return inputs;
}

Task Task::take_front(std::size_t count) {
  const std::size_t inputs = inputs_of(count);
  Task front = blank();
  front.refs = cut_front(refs, inputs);
  front.samples = cut_front(samples, inputs);
  front.steps = cut_front(steps, count);
  return front;
}

}  // namespace feedline::engine
