#include "feedline/pipes/replay_buffer.h"

#include <mutex>

#include "feedline/core/internal/fork.h"
#include "operators/labels/labels.h"
#include "operators/operator.h"
#include "operators/replay/contents.h"

namespace feedline {
namespace {

using namespace engine;

void expect_fit_for_buffer(const Pipe& pipe) {
  if (!pipe.indexed() || !pipe.node()->length().known()) {
    throw std::invalid_argument(
        "a replay buffer keeps references, so it needs a finite, indexed pipe. Wrap a list of a "
        "stream's samples in SequenceWrapper.");
  }
  expect_fixed_positions(pipe, "a replay buffer");
}

/// Gives each task that has samples in `contents` its pipe, where `pipes` has one.
void attach(BufferContents& contents, const std::vector<NodePtr>& pipes) {
  const std::vector<std::uint64_t> counts = contents.counts();
  for (std::size_t task = 0; task < std::min(pipes.size(), counts.size()); ++task) {
    if (counts[task] == 0 || !pipes[task]) continue;
    expect_fit_for_buffer(Pipe(pipes[task]));
    if (fingerprint_of(Pipe(pipes[task])) != contents.tasks[task].fingerprint) {
      throw StateError(fmt::format(
          "update {} of the replay buffer's state, counted from 0, was of another pipe or of other "
          "data. Pass the pipes of all its updates, in order.",
          task));
    }
    contents.tasks[task].pipe = pipes[task];
  }
  for (const BufferContents::Reference& reference : contents.references()) {
    const NodePtr& pipe = contents.tasks[reference.task].pipe;
    if (pipe && reference.index >= pipe->length().count) {
      throw StateError("the replay buffer's state is damaged: a sample lies outside its pipe");
    }
  }
}

}  // namespace

struct ReplayBuffer::Shared {
  /// Replaces the contents by what `change` makes of them.
  template <class F>
  void replace(const F& change) {
    // Letting go of a pipe may wait for an interpreter's lock, so it happens after the unlocking.
    std::shared_ptr<const BufferContents> before;
    const std::lock_guard lock(mutex);
    before = std::exchange(contents, std::make_shared<const BufferContents>(change(*contents)));
  }

  ForkSafeMutex mutex;  // guards contents
  std::shared_ptr<const BufferContents> contents;
};

ReplayBuffer::ReplayBuffer(std::int64_t capacity, ReplayPolicy policy, std::uint64_t seed)
    : shared_(std::make_shared<Shared>()) {
  shared_->contents = std::make_shared<const BufferContents>(
      BufferContents{at_least(0, capacity, "capacity"), policy, seed});
}

std::shared_ptr<const BufferContents> ReplayBuffer::snapshot() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->contents;
}

void ReplayBuffer::update(const Pipe& pipe, const LabelOptions& options) {
  expect_fit_for_buffer(pipe);
  const BufferContents::Update task{fingerprint_of(pipe), pipe.node()};
  const List labels = snapshot()->policy == ReplayPolicy::kClassBalanced
                          ? labels_for(pipe, options, "a class-balanced replay buffer")
                          : List();
  shared_->replace([&](BufferContents contents) {
    contents.tasks.push_back(task);
    admit(contents, pipe.size(), labels);
    const std::vector<std::uint64_t> counts = contents.counts();
    for (std::size_t number = 0; number < counts.size(); ++number) {
      if (counts[number] == 0) contents.tasks[number].pipe.reset();
    }
    return contents;
  });
}

std::uint64_t ReplayBuffer::size() const { return snapshot()->references().size(); }
std::vector<std::uint64_t> ReplayBuffer::counts() const { return snapshot()->counts(); }
Value ReplayBuffer::state_dict() const { return encode_contents(*snapshot()); }

void ReplayBuffer::load_state_dict(const Value& state, const std::vector<Pipe>& pipes) {
  const std::shared_ptr<const BufferContents> own = snapshot();
  BufferContents loaded = decode_contents(state, *own);
  if (!pipes.empty() && pipes.size() < loaded.tasks.size()) {
    throw StateError(fmt::format("the replay buffer's state has {} updates, but got {} pipes",
                                 loaded.tasks.size(), pipes.size()));
  }
  std::vector<NodePtr> nodes;
  if (pipes.empty()) {
    for (const BufferContents::Update& task : own->tasks) nodes.push_back(task.pipe);
  } else {
    nodes = nodes_of(pipes[0], {pipes.begin() + 1, pipes.end()});
  }
  attach(loaded, nodes);
  shared_->replace([&](const BufferContents& /*old*/) { return std::move(loaded); });
}

}  // namespace feedline
