// The stages that change no sample: the shard point, and those that set a loader's option.

#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class MarkerNode final : public Node {
 public:
  MarkerNode(const NodePtr& input, const std::string& name, Role role, Settings settings)
      : Node({.name = name,
              .signature = name,
              .length = input->length(),
              .role = role,
              .indexed = true,
              .passes_file_order = true,
              .passes_split = true,
              .light = true,
              .settings = settings},
             {input}) {}

  NodePtr remake(const std::vector<NodePtr>& inputs) const override {
    return std::make_shared<MarkerNode>(inputs[0], traits().name, traits().role, traits().settings);
  }
};

}  // namespace

Pipe Pipe::sharding_filter(ShardingOptions options) const {
  if (find_upstream(*node_, [](const Node& node) { return node.traits().own_share; }) != nullptr &&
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
  Settings settings;
  if (options.lanes) settings.lanes = at_least(1, *options.lanes, "lanes");
  return make_pipe<MarkerNode>(node_, "sharding_filter", Role::kShard, settings);
}

Pipe Pipe::prefetch(std::int64_t buffer_size) const {
  return make_pipe<MarkerNode>(node_, "prefetch", Role::kSetting,
                               Settings{.prefetch = at_least(1, buffer_size, "buffer_size")});
}

Pipe Pipe::pin_memory() const {
  return make_pipe<MarkerNode>(node_, "pin_memory", Role::kSetting, Settings{.pin_memory = true});
}

Pipe Pipe::fullsync(std::optional<double> timeout) const {
  if (timeout && !(*timeout > 0)) throw std::invalid_argument("timeout must be above 0");
  return make_pipe<MarkerNode>(node_, "fullsync", Role::kSetting,
                               Settings{.peer_timeout = timeout, .fullsync = true});
}

}  // namespace feedline
