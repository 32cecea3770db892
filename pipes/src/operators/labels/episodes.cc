#include <algorithm>

#include "engine/group.h"
#include "feedline/core/internal/permutation.h"
#include "operators/collating/collation.h"
#include "operators/columns.h"
#include "operators/labels/labels.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

struct TaskShape {
  std::uint64_t per_class() const { return shots + queries; }
  std::uint64_t size() const { return ways * per_class(); }

  std::uint64_t ways;
  std::uint64_t shots;
  std::uint64_t queries;
};

/// The numbers of the classes that tasks draw from.
std::vector<std::size_t> usable_classes(const Classes& classes, const TaskShape& shape,
                                        SmallClasses policy) {
  std::vector<std::size_t> usable;
  std::vector<std::size_t> small;
  for (std::size_t number = 0; number < classes.size(); ++number) {
    (classes.members(number).size() < shape.per_class() ? small : usable).push_back(number);
  }
  if (!small.empty() && policy == SmallClasses::kRaise) {
    throw std::invalid_argument(fmt::format(
        "class {} has {} samples, but a task needs {} of each class ({} shots and {} queries). {} "
        "of the {} classes are too small. Ask for fewer, or pass small_classes=\"drop\" to leave "
        "those classes out.",
        to_string(classes.label(small[0])), classes.members(small[0]).size(), shape.per_class(),
        shape.shots, shape.queries, small.size(), classes.size()));
  }
  if (usable.size() < shape.ways) {
    throw std::invalid_argument(
        fmt::format("ways is {}, but only {} classes have the {} samples that a task needs of each",
                    shape.ways, usable.size(), shape.per_class()));
  }
  return usable;
}

/// `sample` with `label` in place of its own. What is no container becomes the field "data".
Value relabelled(Value sample, const Column& label_col, std::uint64_t label) {
  const ObjectPtr object = sample.is(Value::Kind::kObject) ? sample.as_object() : nullptr;
  Value container = unpacked(sample);
  if (!container.is(Value::Kind::kDict) && !container.is_sequence()) {
    return Dict{{"data", std::move(sample)}, {label_col, label}};
  }
  const Columns place(label_place(container, label_col));
  container = place.with_result(std::move(container), label);
  return object ? object->repack(std::move(container)) : container;
}

class EpisodesNode final : public Node, public Indexed, public Describing {
 public:
  EpisodesNode(const NodePtr& input, const TaskShape& shape, std::uint64_t count,
               std::shared_ptr<const Classes> classes, const EpisodeOptions& options)
      : Node({.name = "episodes",
              .relation = Relation::kGroups,
              .signature = fmt::format("episodes({} ways, {} shots, {} queries, {})", shape.ways,
                                       shape.shots, shape.queries, count),
              .data = fmt::format("{} classes ({:016x})", classes->size(), classes->digest()),
              .length = Length::of(count),
              .indexed = true,
              .kind = kind::Lookup{},
              .randomness = Randomness::kOrder},
             {input}),
        shape_(shape),
        classes_(std::move(classes)),
        usable_(usable_classes(*classes_, shape, options.small_classes)),
        label_col_(options.label_col),
        pad_value_(options.pad_value) {}

  /// A task is the start of one permutation of the classes, and of one of each class's samples.
  /// Every task is a pass of its own over the input, which so augments a sample afresh each time.
  void route(const TaskContext& context, const Refs& refs, std::span<Refs> inputs) const override {
    inputs[0].reserve(refs.size() * shape_.size());
    for (const Ref& ref : refs) {
      Rng keys(derive(context.key(ref.pass), ref.index));
      const std::uint64_t pass = keys();
      const Permutation ways(usable_.size(), keys());
      for (std::uint64_t way = 0; way < shape_.ways; ++way) {
        const auto members = classes_->members(usable_[ways(way)]);
        const Permutation picks(members.size(), keys());
        for (std::uint64_t i = 0; i < shape_.per_class(); ++i) {
          inputs[0].push_back({members[picks(i)], pass});
        }
      }
    }
  }

  Samples read(const TaskContext& context, const Refs& refs,
               std::span<Samples> inputs) const override {
    Samples tasks(refs.size());
    const auto members_of = [&](std::size_t task) {
      return std::span(inputs[0]).subspan(task * shape_.size(), shape_.size());
    };
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      tasks[i].origin = {.source = context.stage(), .record = refs[i].index};
      const auto members = members_of(i);
      const auto bad = std::ranges::find_if_not(members, &Sample::good);
      if (bad != members.end()) tasks[i] = *bad;
      if (context.traces()) tasks[i].lineage = lineage_of(members, Lineage::Kind::kTuple);
    }
    const Collation collation{context.allocator(), pad_value_};
    context.each(tasks, {}, [&](Sample& task, std::size_t i) {
      // An object that is repacked learns from the call which library shows its tensors.
      const Call call(context.call_setting(), refs[i].index);
      task.value = assemble(members_of(i), collation);
    });
    return tasks;
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("task {}", origin.record);
  }

 private:
  Value assemble(std::span<Sample> members, const Collation& collation) const {
    List support;
    List query;
    for (std::size_t i = 0; i < members.size(); ++i) {
      List& set = i % shape_.per_class() < shape_.shots ? support : query;
      set.push_back(relabelled(std::move(members[i].value), label_col_, i / shape_.per_class()));
    }
    return Dict{{"support", collation(std::move(support))}, {"query", collation(std::move(query))}};
  }

  TaskShape shape_;
  std::shared_ptr<const Classes> classes_;
  std::vector<std::size_t> usable_;
  Column label_col_;
  std::optional<long double> pad_value_;
};

}  // namespace

Pipe Pipe::episodes(std::int64_t ways, std::int64_t shots, std::int64_t queries, std::int64_t count,
                    const EpisodeOptions& options) const {
  const TaskShape shape{at_least(1, ways, "ways"), at_least(1, shots, "shots"),
                        at_least(1, queries, "queries")};
  const std::uint64_t length = at_least(0, count, "count");
  expect_fixed_positions(*this, "episodes");
  const auto classes = std::make_shared<const Classes>(
      labels_for(*this, {options.labels, options.label_col}, "episodes"));
  const Pipe tasks = make_operator<EpisodesNode>({node_}, shape, length, classes, options);
  // Every task draws on all samples, so an earlier shard point can only mean the tasks.
  return node_->sharded() && !tasks.node()->sharded() ? tasks.sharding_filter() : tasks;
}

}  // namespace feedline
