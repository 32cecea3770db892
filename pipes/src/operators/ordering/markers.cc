// The stages that change no sample: the shard point, and those that set a loader's option.

#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class MarkerNode final : public Node, public Selecting {
 public:
  MarkerNode(const NodePtr& input, const char* name, Relation relation, const kind::Any& kind)
      : Node({.name = name,
              .relation = relation,
              .signature = name,
              .length = input->length(),
              .indexed = true,
              .kind = kind,
              .commutes = kWithFileOrder | kWithSplit,
              .cost = Cost::kLight},
             {input}) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    inputs[0] = refs;
  }
};

}  // namespace

Pipe Pipe::sharding_filter(ShardingOptions options) const {
  if (find_upstream(*node_, [](const Node& node) { return node.traits().own_share(); }) !=
          nullptr &&
      node_->sharded()) {
    throw std::invalid_argument(
        "this pipe's source has sharded=True, so it needs no sharding_filter(): each rank would "
        "keep only a part of its share.");
  }
  if (node_->sharded()) {
    throw std::invalid_argument(
        "this pipe has a sharding_filter() already. One is enough: it shards over ranks, and "
        "threads and workers need none.");
  }
  kind::Shard shard;
  if (options.lanes) shard.lanes = at_least(1, *options.lanes, "lanes");
  return make_operator<MarkerNode>({node_}, "sharding_filter", Relation::kSelects, shard);
}

Pipe Pipe::prefetch(std::int64_t buffer_size) const {
  return make_operator<MarkerNode>(
      {node_}, "prefetch", Relation::kTransforms,
      LoaderSettings{.prefetch = at_least(1, buffer_size, "buffer_size")});
}

Pipe Pipe::pin_memory() const {
  return make_operator<MarkerNode>({node_}, "pin_memory", Relation::kTransforms,
                                   LoaderSettings{.pin_memory = true});
}

Pipe Pipe::fullsync(std::optional<double> timeout) const {
  if (timeout && !(*timeout > 0)) throw std::invalid_argument("timeout must be above 0");
  return make_operator<MarkerNode>({node_}, "fullsync", Relation::kTransforms,
                                   LoaderSettings{.peer_timeout = timeout, .fullsync = true});
}

}  // namespace feedline
