#include "feedline/core/object.h"
#include "feedline/pipes/internal/gathering.h"
#include "operators/collating/collation.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

struct UnboxedRows final : Object {
  explicit UnboxedRows(RowSelection selected) : rows(std::move(selected)) {}
  std::string type_name() const override { return "batch of rows"; }

  static const RowSelection* in(const Value& batch) {
    if (!batch.is(Value::Kind::kObject)) return nullptr;
    const auto* unboxed = dynamic_cast<const UnboxedRows*>(batch.as_object().get());
    return unboxed != nullptr ? &unboxed->rows : nullptr;
  }

  RowSelection rows;
};

class CollateNode final : public Node, public PerSample, public Collating {
 public:
  CollateNode(const NodePtr& input, CollateOptions options)
      : Node({.name = "collate",
              .relation = Relation::kTransforms,
              .length = input->length(),
              .indexed = true,
              .kind = kind::Map{.collates = true},
              .commutes = kWithLanes | kWithSplit},
             {input}),
        options_(std::move(options)) {}

  void process(const TaskContext& context, Samples& samples) const override {
    const auto& placement = context.plan().placement();
    const bool cuts_steps = context.plan()[context.stage()].inputs[0] == context.plan().batch();
    Collation collation = rules(context);
    if (placement && cuts_steps) collation.placed = placement->outputs;
    context.each(samples, {}, [&](Sample& sample, std::size_t /*index*/) {
      const RowSelection* rows = UnboxedRows::in(sample.value);
      if (rows == nullptr && (!sample.value.is_sequence() || sample.value.as_list().empty())) {
        throw TypeError(fmt::format(
            "collate() takes batches, but got {}. Call batch() before it.",
            sample.value.is_sequence() ? "an empty list" : "a " + sample.value.type_name()));
      }
      // The batch's origin is its first sample's, which need not be the one at fault.
      sample.origin = {};
      // An object that is repacked learns from the call which library shows its tensors.
      const Call call(context.call_setting(), sample.occurrence);
      sample.value =
          rows != nullptr ? collation(*rows) : collation(std::move(sample.value).take_list());
    });
  }

  std::optional<Value> collate_from(const Gathering& source, const TaskContext& context,
                                    std::span<const Ref> refs, std::size_t room) const override {
    if (Collation::has_added_rules()) return std::nullopt;
    return source.gather(refs, rules(context), room);
  }

  Value unbox_rows(Value batch) const override {
    if (Collation::has_added_rules()) return batch;
    auto rows = RowSelection::of(batch.as_list());
    return rows ? Value(ObjectPtr(std::make_shared<UnboxedRows>(std::move(*rows)))) : batch;
  }

 private:
  Collation rules(const TaskContext& context) const {
    Collation collation{context.batch_allocator(), options_.pad_value};
    if (!options_.pad_values.empty()) collation.pad_values = &options_.pad_values;
    return collation;
  }

  CollateOptions options_;
};

}  // namespace

Pipe Pipe::collate(const CollateOptions& options) const {
  for (const auto& [name, padding] : options.pad_values) {
    if (!padding.is(Value::Kind::kInt) && !padding.is(Value::Kind::kFloat)) {
      throw TypeError(fmt::format("the pad_value of the field {} must be a number, got {}",
                                  to_string(name), padding.type_name()));
    }
  }
  if (!options.collate_fn) return make_operator<CollateNode>({node_}, options);
  if (options.pad_value || !options.pad_values.empty()) {
    throw std::invalid_argument(
        "pad_value belongs to the default rules, which collate_fn replaces");
  }
  return map(options.collate_fn);
}

}  // namespace feedline
