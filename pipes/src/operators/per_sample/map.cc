#include <algorithm>
#include <atomic>

#include "engine/read_each.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/pipes/internal/provenance.h"
#include "feedline/pipes/internal/reads_files.h"
#include "operators/columns.h"
#include "operators/operator.h"
#include "operators/per_sample/column_check.h"
#include "provenance/reordering.h"

namespace feedline {
namespace {

using namespace engine;

/// Whether its samples are batches that may still be lists of their members.
bool yields_batches(const Node& node) {
  const Traits& traits = node.traits();
  if (traits.is<kind::Batch, kind::VaryingBatch>()) return true;
  const bool relays =
      (traits.one_to_one() && !traits.collates()) || traits.relation == Relation::kSelects;
  return relays && std::ranges::any_of(node.inputs(),
                                       [](const NodePtr& input) { return yields_batches(*input); });
}

/// Keeps a batch from naming its members by their places, if its function has moved them.
void note_order(const List& members, Sample& batch) {
  if (members.size() < 2 || is_mingled(batch.lineage)) return;
  if (shows_reordered_batch(members, batch.value)) {
    batch.lineage = mingled(batch.provenance(), members.size());
  }
}

class MapNode final : public Node, public PerSample, public Fusing {
 public:
  MapNode(const NodePtr& input, FunctionPtr function, Columns columns)
      : Node(calling(*function, {.name = {},
                                 .relation = Relation::kTransforms,
                                 .length = input->length(),
                                 .indexed = true,
                                 .kind = kind::Map{.column = columns.written(),
                                                   .outputs = function->traits().outputs,
                                                   .fetches = function->traits().fetches},
                                 .commutes = kWithLanes | kWithSplit}),
             {input}),
        function_(std::move(function)),
        columns_(std::move(columns)),
        blamed_(column_at_source(*input, columns_.input())),
        takes_batches_(traits().calls_user() && columns_.input().is_none() &&
                       yields_batches(*input)) {}

  void process(const TaskContext& context, Samples& samples) const override {
    if (reads_files_) return read_files(context, samples);
    const std::vector<OutputSlot> slots = context.slots(samples.size());
    const std::size_t each = slots.empty() ? 0 : slots.size() / samples.size();
    std::optional<io::InterruptScope> scope;
    if (traits().fetches()) scope.emplace([&] { context.check_cancelled(); });
    function_->enter([&] {
      context.each(samples, blamed_, [&](Sample& sample, std::size_t i) {
        Call call(context.call_setting(), sample.occurrence,
                  std::span(slots).subspan(i * each, each));
        const Value before = takes_batches_ ? sample.value : Value();
        sample.value = columns_.apply(*function_, std::move(sample.value), call);
        if (before.is(Value::Kind::kList)) note_order(before.as_list(), sample);
      });
    });
  }

  NodePtr fuse(const Node& previous) const override {
    const auto* first = dynamic_cast<const MapNode*>(&previous);
    if (first == nullptr || !columns_.in_place() || first->columns_.written() != columns_.input() ||
        first->columns_.written() == Value(-1)) {
      return nullptr;
    }
    FunctionPtr both = first->function_->fuse(*function_);
    if (!both) return nullptr;
    auto fused = std::make_shared<MapNode>(first->inputs()[0], std::move(both), first->columns_);
    fused->checked_ = checked_;
    return fused;
  }

  void check_apart(const Node& previous) const override;

  const Columns& columns() const noexcept { return columns_; }
  const Function& function() const noexcept { return *function_; }

 private:
  void read_files(const TaskContext& context, Samples& samples) const {
    const auto apply = [&](std::size_t i, Value input) {
      Call call(context.call_setting(), samples[i].occurrence);
      return columns_.apply(*function_, std::move(input), call);
    };
    read_each(
        context, samples, blamed_,
        [&](std::size_t i) { return apply(i, std::move(samples[i].value)); },
        [&](std::size_t i) { return apply(i, samples[i].value); });
  }

  FunctionPtr function_;
  bool reads_files_ = dynamic_cast<const ReadsFiles*>(function_.get()) != nullptr;
  Columns columns_;
  Column blamed_;
  bool takes_batches_;
  /// So that not every plan gives the warning of `check_apart`.
  std::shared_ptr<std::atomic<bool>> checked_ = std::make_shared<std::atomic<bool>>();
};

/// Warns once if `function` objects to a map over another column, up the chain that ends in
/// `input`.
void check_columns(const Function& function, const Column& column, const Node* input) {
  const auto* check = dynamic_cast<const ColumnCheck*>(&function);
  if (check == nullptr || column.is_none()) return;
  for (; input->inputs().size() == 1; input = input->inputs()[0].get()) {
    const auto* map = dynamic_cast<const MapNode*>(input);
    if (map == nullptr) continue;
    const Column& other = map->columns().input();
    if (other.is_none() || other == column || map->columns().written() == column) continue;
    const std::string warning = check->warning(column, map->function(), other);
    if (!warning.empty()) return warn(warning);
  }
}

/// What `check` says of the maps that made `column` of `node`'s samples. `later` is the map that
/// it belongs to, fused with all that follow `node`, or null if those do not fuse. Unless
/// `is_sure`, a function of whole samples may have moved the column.
std::string maker_warning(const MakerCheck& check, const Node& node, Column column,
                          const Node* later, bool is_sure = true) {
  if (node.traits().relation == Relation::kPairs) {
    const std::int64_t count = std::ssize(node.inputs());
    if (!is_sure || !column.is(Value::Kind::kInt) || column.as_int() < -count ||
        column.as_int() >= count)
      return {};
    return maker_warning(check, *node.inputs()[(column.as_int() + count) % count], {}, nullptr);
  }
  const auto* fusing = dynamic_cast<const Fusing*>(later);
  const NodePtr both = fusing != nullptr ? fusing->fuse(node) : nullptr;
  if (const auto* map = dynamic_cast<const MapNode*>(&node);
      map && !map->columns().leaves(column)) {
    if (auto warning = check.warning(map->function(), both != nullptr)) return *warning;
    const Columns& columns = map->columns();
    is_sure &= !columns.input().is_none();
    if (!columns.input().is_none()) column = columns.several() ? Column() : columns.input();
  }
  for (const NodePtr& input : node.inputs()) {
    std::string warning = maker_warning(check, *input, column, both.get(), is_sure);
    if (!warning.empty()) return warning;
  }
  return {};
}

/// `Pipe::map` has left the check to the fused function, where it could be fused.
void MapNode::check_apart(const Node& previous) const {
  const auto* check = dynamic_cast<const MakerCheck*>(function_.get());
  if (check == nullptr || !fuse(previous)) return;
  const std::string warning = maker_warning(*check, previous, columns_.input(), nullptr);
  if (!warning.empty() && !checked_->exchange(true)) warn(warning);
}

}  // namespace

const Columns* engine::columns_of_map(const Node& node) {
  const auto* map = dynamic_cast<const MapNode*>(&node);
  return map == nullptr ? nullptr : &map->columns();
}

Pipe Pipe::map(const Callable& fn, const Column& input_col, const Column& output_col) const {
  const Columns columns(input_col, output_col);
  const std::vector<FunctionPtr> parts = fn.get()->parts();
  check_columns(*fn.get(), input_col, node_.get());
  // The parts hand their results on in the first written column, which must not be a surplus item.
  const Column between = columns.spreads() ? output_col[0] : columns.written();
  if (parts.empty() || (columns.spreads() && between == Value(-1))) {
    if (const auto* check = dynamic_cast<const MakerCheck*>(fn.get().get())) {
      const MapNode map(node_, fn.get(), columns);
      const std::string warning = maker_warning(*check, *node_, input_col, &map);
      if (!warning.empty()) warn(warning);
    }
    return make_operator<MapNode>({node_}, fn.get(), columns);
  }
  Pipe result = map(parts[0], input_col, columns.spreads() ? between : output_col);
  for (std::size_t i = 1; i < parts.size(); ++i) {
    result = result.map(parts[i], between,
                        columns.spreads() && i + 1 == parts.size() ? output_col : Column());
  }
  return result;
}

}  // namespace feedline
