#include <algorithm>

#include "engine/group.h"
#include "feedline/pipes/internal/provenance.h"
#include "operators/counting_cursor.h"

namespace feedline {
namespace {

using namespace engine;

class BatchCursor final : public CountingCursor {
 public:
  BatchCursor(const Context& context, const kind::Batch& batch)
      : CountingCursor(context),
        context_(context),
        batch_(batch),
        hold_(context.hold("Lower its batch_size.")) {}

  std::optional<Sample> next() override {
    Samples members;
    while (members.size() < batch_.size) {
      auto sample = input.next();
      if (!sample) break;
      hold_.add(members.emplace_back(std::move(*sample)).bytes());
    }
    hold_.set(0);
    if (members.size() < batch_.size && batch_.drop_last) {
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
  kind::Batch batch_;
  Hold hold_;
};

/// Moves those of `members` that the task keeps to the front, and returns them. If it keeps none,
/// it returns all, and the batch that holds this one leaves it out.
std::span<Sample> without_omitted(const TaskContext& context, std::span<Sample> members) {
  if (context.omitted().empty()) return members;
  const auto is_omitted = [&](const Origin& origin) {
    return std::ranges::any_of(context.omitted(),
                               [&](const Origin& other) { return same_record(origin, other); });
  };
  const auto goes = [&](const Sample& member) {
    return taint_of(member.provenance(), is_omitted) == Taint::kWhole;
  };
  if (std::ranges::all_of(members, goes)) return members;
  return {members.begin(), std::ranges::remove_if(members, goes).begin()};
}

Length batches_in(Length samples, std::uint64_t size, bool drop_last) {
  if (!samples.known()) return samples;
  return Length::of(samples.count / size + (!drop_last && samples.count % size != 0 ? 1 : 0));
}

class BatchNode final : public Node, public Indexed, public Streamed {
 public:
  BatchNode(const NodePtr& input, std::uint64_t size, bool drop_last)
      : Node({.name = "batch",
              .relation = Relation::kGroups,
              .signature = fmt::format("batch({}{})", size, drop_last ? ", drop_last" : ""),
              .length = batches_in(input->length(), size, drop_last),
              .length_by_lane = true,
              .indexed = true,
              .kind = kind::Batch{size, drop_last, true},
              .cost = Cost::kLight},
             {input}) {}

  void route(const TaskContext& /*context*/, const Refs& refs,
             std::span<Refs> inputs) const override {
    for (const Ref& ref : refs) {
      const std::uint64_t first = ref.index * traits().as<kind::Batch>().size;
      for (std::uint64_t i = 0, size = size_of(ref); i < size; ++i) {
        inputs[0].push_back({first + i, ref.pass});
      }
    }
  }

  Samples read(const TaskContext& context, const Refs& refs,
               std::span<Samples> inputs) const override {
    Samples batches;
    std::span<Sample> rest(inputs[0]);
    for (const Ref& ref : refs) {
      const auto members = without_omitted(context, rest.first(size_of(ref)));
      batches.push_back(context.traces() ? group(members) : bare_group(members));
      rest = rest.subspan(size_of(ref));
    }
    return batches;
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<BatchCursor>(context, traits().as<kind::Batch>());
  }

 private:
  std::uint64_t size_of(const Ref& ref) const {
    const std::uint64_t size = traits().as<kind::Batch>().size;
    return std::min(size, inputs()[0]->length().count - ref.index * size);
  }
};

}  // namespace

Pipe Pipe::batch(std::int64_t batch_size, bool drop_last) const {
  return make_operator<BatchNode>({node_}, at_least(1, batch_size, "batch_size"), drop_last);
}

}  // namespace feedline
