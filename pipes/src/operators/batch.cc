#include <algorithm>

#include "engine/group.h"
#include "operators/counting_cursor.h"

namespace feedline {
namespace {

using namespace engine;

class BatchCursor final : public CountingCursor {
 public:
  BatchCursor(const Context& context, const Traits& traits)
      : CountingCursor(context),
        context_(context),
        traits_(traits),
        hold_(context.hold("Lower its batch_size.")) {}

  std::optional<Sample> next() override {
    Samples members;
    while (members.size() < traits_.batch_size) {
      auto sample = input.next();
      if (!sample) break;
      hold_.add(members.emplace_back(std::move(*sample)).bytes());
    }
    hold_.set(0);
    if (members.size() < traits_.batch_size && traits_.drop_last) {
      context_.count_dropped(members.size());
      return std::nullopt;
    }
    if (members.empty()) return std::nullopt;
    Sample batch = traced_group(members);
    batch.occurrence = occurrence_in(context_.lane, count++);
    return batch;
  }

 private:
  Context context_;
  const Traits& traits_;
  Hold hold_;
};

Length batches_in(Length samples, std::uint64_t size, bool drop_last) {
  if (!samples.known()) return samples;
  return Length::of(samples.count / size + (!drop_last && samples.count % size != 0 ? 1 : 0));
}

class BatchNode final : public Node {
 public:
  BatchNode(const NodePtr& input, std::uint64_t size, bool drop_last, bool for_training)
      : Node({.name = "batch",
              .signature = fmt::format("batch({}{})", size, drop_last ? ", drop_last" : ""),
              .length = batches_in(input->length(), size, drop_last),
              .role = Role::kBatch,
              .batch_size = size,
              .drop_last = drop_last,
              // An operator's own groups are a stream's, made within each lane.
              .indexed = for_training || !input->sharded(),
              .passes_file_order = !for_training,
              .length_by_lane = true,
              .batching = for_training,
              .light = true},
             {input}) {}

  void route(const Work& /*work*/, const Refs& refs, std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) {
      const std::uint64_t first = ref.index * traits().batch_size;
      for (std::uint64_t i = 0, size = size_of(ref); i < size; ++i) {
        inputs[0].push_back({first + i, ref.pass});
      }
    }
  }

  Samples read(const Work& /*work*/, const Refs& refs, std::span<Samples> inputs) const override {
    Samples batches;
    std::span<Sample> rest(inputs[0]);
    for (const Ref& ref : refs) {
      batches.push_back(group(rest.first(size_of(ref))));
      rest = rest.subspan(size_of(ref));
    }
    return batches;
  }

  NodePtr remake(const std::vector<NodePtr>& inputs) const override {
    return std::make_shared<BatchNode>(inputs[0], traits().batch_size, traits().drop_last,
                                       traits().batching);
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<BatchCursor>(context, traits());
  }

 private:
  std::uint64_t size_of(const Ref& ref) const {
    const std::uint64_t size = traits().batch_size;
    return std::min(size, inputs()[0]->length().count - ref.index * size);
  }
};

}  // namespace

Pipe engine::group_samples(const Pipe& input, std::uint64_t size) {
  return make_pipe<BatchNode>(input.node(), size, false, false);
}

Pipe Pipe::batch(std::int64_t batch_size, bool drop_last) const {
  return make_pipe<BatchNode>(node_, at_least(1, batch_size, "batch_size"), drop_last, true);
}

}  // namespace feedline
