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
             .signature = "list",
             .data = fmt::format("{} items ({})", items.as_list().size(),
                                 Digest().add_value(items, Digest::Objects::kByIdentity).hex())},
            items.as_list().size()),
        items_(items) {}

  /// A copy, as later stages may change it in place and it is needed again next epoch.
  Value at(std::uint64_t index) const override { return deep_copy(items_.as_list()[index]); }

 private:
  Value items_;
};

class SequenceSource final : public Node {
 public:
  SequenceSource(std::uint64_t size, FunctionPtr get)
      : Node(calling(*get, {.name = {},
                            .signature = "sequence",
                            .data = fmt::format("a sequence of {}", size),
                            .length = Length::of(size),
                            .indexed = true})),
        get_(std::move(get)) {}

  Samples read(const Work& work, const Refs& refs, std::span<Samples> /*inputs*/) const override {
    Samples samples;
    samples.reserve(refs.size());
    for (const Ref& ref : refs) {
      samples.push_back({.origin = {.source = work.stage(), .record = ref.index}});
    }
    get_->enter([&] {
      if (read_together(work, samples)) return;
      work.each(samples, {}, [&](Sample& sample, std::size_t i) {
        Call call(work.call_setting(), refs[i].pass + refs[i].index);
        sample.value = get_->apply(refs[i].index, call);
      });
    });
    return samples;
  }

 private:
  /// Reads all in one call, if the function can. Which samples share a task is a matter of timing,
  /// so a call that fails or draws counts for nothing, and each sample gets its own.
  bool read_together(const Work& work, Samples& samples) const {
    if (samples.size() < 2 || alone_ || OneByOne::wanted()) return false;
    List indices;
    indices.reserve(samples.size());
    for (const Sample& sample : samples) indices.emplace_back(sample.origin.record);
    work.begin({});
    const std::uint64_t before = draws_so_far();
    std::optional<List> values;
    try {
      Call call(work.call_setting(), 0);
      values = get_->apply_many(indices, call);
    } catch (...) {
      // This throws what no sample is to blame for, such as an interrupt.
      work.blame(std::current_exception(), {}, {});
    }
    if (draws_so_far() != before) {
      alone_ = true;
      return false;
    }
    if (!values || values->size() != samples.size()) return false;
    for (std::size_t i = 0; i < samples.size(); ++i) samples[i].value = std::move((*values)[i]);
    return true;
  }

  FunctionPtr get_;
  /// Set once the function is known to draw, which only saves time.
  mutable std::atomic<bool> alone_{false};
};

}  // namespace

Pipe from_values(List items) { return make_pipe<ValuesSource>(Value(std::move(items))); }

Pipe sequence(std::int64_t size, const Callable& get) {
  return make_pipe<SequenceSource>(at_least(0, size, "size"), get.get());
}

}  // namespace feedline
