#include "feedline/core/internal/permutation.h"
#include "operators/block_cursor.h"

namespace feedline {
namespace {

using namespace engine;

class ShuffleCursor final : public BlockCursor {
 public:
  using BlockCursor::BlockCursor;

 private:
  void permute(std::span<std::size_t> order, Rng& rng) override { rng.shuffle(order); }
};

class ShuffleNode final : public Node, public Selecting, public Streamed {
 public:
  ShuffleNode(const NodePtr& input, std::uint64_t buffer_size)
      : Node({.name = "shuffle",
              .relation = Relation::kSelects,
              .signature = input->traits().indexed && input->length().known()
                               ? "shuffle"
                               : fmt::format("shuffle({})", buffer_size),
              .length = input->length(),
              .indexed = true,
              .commutes = kWithLanes | kWithSplit,
              .randomness = Randomness::kOrder,
              .cost = Cost::kLight},
             {input}),
        buffer_size_(buffer_size) {}

  /// An endless pipe has no full permutation, so it is permuted in blocks of the buffer's size.
  void route(const TaskContext& context, const Refs& refs, std::span<Refs> inputs) const override {
    const std::uint64_t size = length().endless() ? buffer_size_ : length().count;
    Refs& routed = inputs[0] = refs;
    std::vector<std::uint64_t> places(refs.size());
    for (std::size_t begin = 0, end = 0; begin < refs.size(); begin = end) {
      const std::uint64_t first = refs[begin].index - refs[begin].index % size;
      const std::uint64_t pass = refs[begin].pass;
      for (; end < refs.size() && refs[end].pass == pass && refs[end].index - first < size; ++end) {
        places[end] = refs[end].index - first;
      }
      Permutation(size, derive(context.key(pass), first)).apply({&places[begin], end - begin});
      for (std::size_t i = begin; i < end; ++i) routed[i].index = first + places[i];
    }
  }

  CursorPtr open(const Context& context) const override {
    Context shuffled = context;
    shuffled.file_order = scramble(context.key());
    return std::make_unique<ShuffleCursor>(shuffled, buffer_size_);
  }

 private:
  std::uint64_t buffer_size_;
};

}  // namespace

Pipe Pipe::shuffle(ShuffleOptions options) const {
  return make_operator<ShuffleNode>({node_}, at_least(1, options.buffer_size, "buffer_size"));
}

}  // namespace feedline
