// `pipe[start:stop:step]`, by the interpreter's own arithmetic.

#include <fmt/core.h>

#include "bindings.h"
#include "feedline/pipes/internal/node.h"

namespace feedline::python {
namespace {

/// As `PySlice_Unpack` gives them: a bound that was left out is 0 or an extreme.
struct SliceBounds {
  bool open_ended() const noexcept { return stop == PY_SSIZE_T_MAX; }
  bool needs_length() const noexcept { return start < 0 || stop < 0 || step < 0; }

  /// The first position, and how many there are. It needs no GIL.
  std::pair<std::int64_t, engine::Length> within(engine::Length input) const {
    Py_ssize_t first = start;
    Py_ssize_t end = stop;
    const Py_ssize_t count =
        PySlice_AdjustIndices(static_cast<Py_ssize_t>(input.count), &first, &end, step);
    const bool endless = input.endless() && open_ended();
    return {first, endless ? input : engine::Length::of(static_cast<std::uint64_t>(count))};
  }

  std::string text() const {
    const bool open = open_ended() || stop == PY_SSIZE_T_MIN;
    return fmt::format("{}:{}:{}", start == PY_SSIZE_T_MAX ? "" : std::to_string(start),
                       open ? "" : std::to_string(stop), step);
  }

  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 1;
};

class SliceNode final : public Node, public engine::Selecting {
 public:
  SliceNode(const NodePtr& input, SliceBounds bounds)
      : Node({.name = "slice",
              .relation = engine::Relation::kSelects,
              .signature = fmt::format("slice({})", bounds.text()),
              .length = bounds.within(input->length()).second,
              .indexed = true,
              .cost = engine::Cost::kLight},
             {input}),
        bounds_(bounds),
        first_(static_cast<std::uint64_t>(bounds.within(input->length()).first)) {}

  void route(const engine::TaskContext& /*context*/, const engine::Refs& refs,
             std::span<engine::Refs> inputs) const override {
    // Unsigned, so that a negative step wraps to the right place.
    const auto step = static_cast<std::uint64_t>(bounds_.step);
    for (const engine::Ref& ref : refs) inputs[0].push_back({first_ + ref.index * step, ref.pass});
  }

 private:
  SliceBounds bounds_;
  std::uint64_t first_;
};

Pipe slice_of(const Pipe& pipe, const nb::slice& slice) {
  SliceBounds bounds;
  if (PySlice_Unpack(slice.ptr(), &bounds.start, &bounds.stop, &bounds.step) < 0) {
    throw nb::python_error();
  }
  if (bounds.start == 0 && bounds.step == 1 && bounds.stop >= 0) {
    if (pipe.indexed() || !pipe.node()->sharded()) return pipe.header(bounds.stop);
    throw nb::type_error(
        "a sharded stream cannot be sliced, since each of its lanes counts for itself. Slice "
        "before sharding_filter(), or take the first n of each lane with header(n).");
  }
  if (!pipe.indexed()) {
    throw nb::type_error(
        "this pipe is a stream, so its only slice is pipe[:n]. Slice before the stage that made it "
        "one, such as filter, or look at samples with itertools.islice(pipe, start, stop).");
  }
  if (pipe.node()->length().endless() && bounds.needs_length()) {
    throw nb::value_error(
        "this pipe is endless, so a slice cannot count from its end. Slice before cycle().");
  }
  return Pipe(Node::build({pipe.node()}, [bounds](const Node::Inputs& inputs) {
    return std::make_shared<SliceNode>(inputs[0], bounds);
  }));
}

const Binding slice_binding([](nb::module_& module) { module.def("slice", slice_of); });

}  // namespace
}  // namespace feedline::python
