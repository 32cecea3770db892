#include "feedline/pipes/pipe.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/draws.h"
#include "feedline/pipes/internal/runner.h"

namespace feedline {

Pipe::Pipe(NodePtr node) : node_(std::move(node)) {
  if (!node_) throw std::invalid_argument("a pipe needs a node");
}

bool Pipe::indexed() const { return node_->traits().indexed; }

std::uint64_t Pipe::size() const {
  engine::Length length = engine::up_to_date(node_)->length();
  if (!indexed() && length.known()) {
    const engine::Plan plan(*this);
    const std::uint64_t lanes = plan.settings().lanes.value_or(1);
    if (!plan.claimed_batches() && !plan.length(lanes).known()) length = {};
  }
  if (length.known()) return length.count;
  throw TypeError(length.endless() ? "this pipe is endless, so it has no length"
                                   : "this pipe's length is unknown; set_length(n) can state it");
}

Value Pipe::at(std::int64_t index, Framework tensors) const {
  if (!indexed()) throw TypeError("this pipe is a stream, so it has no random access");
  const engine::Length length = engine::up_to_date(node_)->length();
  const auto count = static_cast<std::int64_t>(length.count);
  const std::int64_t position = index < 0 && length.known() ? index + count : index;
  if (position < 0 || position >= count) {
    throw std::out_of_range(
        length.known() ? fmt::format("index {} is outside a pipe of length {}", index, count)
                       : fmt::format("index {} is outside an endless pipe", index));
  }
  engine::Runner runner(
      std::make_shared<engine::Plan>(*this, engine::PlanOptions{.tensors = tensors}));
  const engine::StageId root = runner.plan().root();
  engine::Result result;
  engine::FixedRun::run(*this, runner.plan(), [&] {
    result = runner.run({.top = root,
                         .bottom = root,
                         .key = engine::epoch_key(0, 0),
                         .refs = {{static_cast<std::uint64_t>(position)}}});
  });
  if (result.error) std::rethrow_exception(result.error);
  if (result.samples[0].error) std::rethrow_exception(result.samples[0].error);
  return std::move(result.samples[0].value);
}

}  // namespace feedline
