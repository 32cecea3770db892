// The indexed sources that users fill: a list of values, and a function of the index.

#include <atomic>

#include "feedline/core/internal/digest.h"
#include "feedline/pipes/internal/draws.h"
#include "feedline/pipes/sources.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class ValuesSource final : public IndexedSource {
 public:
  ValuesSource(const Value& items)
      : IndexedSource(
            {.name = "the list",
             .relation = Relation::kSource,
             .signature = "list",
             .data = fmt::format("{} items ({})", items.as_list().size(),
                                 Digest().add_value(items, Digest::Objects::kByIdentity).hex())},
            {items.as_list().size()}),
        items_(items) {}

  /// A copy, as later stages may change it in place and it is needed again next epoch.
  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    context.each(samples, {}, [&](Sample& sample, std::size_t i) {
      sample.value = deep_copy(items_.as_list()[refs[i].index]);
    });
  }

 private:
  Value items_;
};

class SequenceSource final : public IndexedSource {
 public:
  SequenceSource(std::uint64_t size, FunctionPtr get)
      : IndexedSource(calling(*get, {.name = {},
                                     .relation = Relation::kSource,
                                     .signature = "sequence",
                                     .data = fmt::format("a sequence of {}", size)}),
                      {size}),
        get_(std::move(get)) {}

  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    get_->enter([&] {
      // A call is for about a step's samples, which are held together in any case.
      const std::size_t most = std::max<std::size_t>(context.plan().batch_size(), kLeastTogether);
      std::size_t first = 0;
      std::size_t end = 0;
      List together;
      context.each(samples, {}, [&](Sample& sample, std::size_t i) {
        if (i == end) {
          first = std::exchange(end, std::min(i + most, refs.size()));
          together = read_together(context, std::span(refs).subspan(first, end - first));
          context.begin(sample.origin);
        }
        if (!together.empty()) {
          sample.value = std::move(together[i - first]);
          return;
        }
        Call call(context.call_setting(), refs[i].pass + refs[i].index);
        sample.value = get_->apply(refs[i].index, call);
      });
    });
  }

 private:
  static constexpr std::size_t kLeastTogether = 32;

  /// Reads all in one call, if the function can. Which samples share a task is a matter of timing,
  /// so a call that fails or draws counts for nothing, and each sample gets its own.
  List read_together(const TaskContext& context, std::span<const Ref> refs) const {
    if (refs.size() < 2 || alone_ || OneByOne::wanted()) return {};
    List indices;
    indices.reserve(refs.size());
    for (const Ref& ref : refs) indices.emplace_back(ref.index);
    context.begin({});
    const std::uint64_t before = draws_so_far();
    std::optional<List> values;
    try {
      Call call(context.call_setting(), 0);
      values = get_->apply_many(indices, call);
    } catch (...) {
      // This throws what no sample is to blame for, such as an interrupt.
      context.blame(std::current_exception(), {}, {});
    }
    if (draws_so_far() != before) {
      alone_ = true;
      return {};
    }
    return values && values->size() == refs.size() ? std::move(*values) : List();
  }

  FunctionPtr get_;
  /// Set once the function is known to draw, which only saves time.
  mutable std::atomic<bool> alone_{false};
};

}  // namespace

Pipe from_values(List items) {
  return Pipe(std::make_shared<ValuesSource>(Value(std::move(items))));
}

Pipe sequence(std::int64_t size, const Callable& get) {
  return Pipe(std::make_shared<SequenceSource>(at_least(0, size, "size"), get.get()));
}

}  // namespace feedline
