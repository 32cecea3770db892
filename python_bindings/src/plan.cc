// What the planner knows about a pipe, so that Python needs no model of its own.

#include "feedline/pipes/internal/plan.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>

#include "bindings.h"

namespace feedline::python {
namespace {

/// As in "shuffle", whatever the arguments. Empty for a stage that decides no sample's position.
std::string operator_of(const engine::Traits& traits) {
  return traits.signature.substr(0, traits.signature.find('('));
}

/// Those that a lookup reads do not act on the loader's epochs, and are left out.
std::set<std::string> operators_in(const engine::Plan& plan) {
  std::set<std::string> names;
  for (const engine::Stage& stage : plan.stages()) {
    if (!stage.fixed_order) names.insert(operator_of(stage.traits()));
  }
  return names;
}

/// Whether the last batches that the pipe makes are stacked by the default rules.
bool collates_by_default(const engine::Plan& plan) {
  for (engine::StageId id = plan.root(); id > 0 && !plan[id].traits().batching(); --id) {
    if (plan[id].traits().collates()) return true;
  }
  return false;
}

/// Whether the stage may have to read any number of samples to yield one.
bool reads_many(const Node& node) {
  const engine::Traits& traits = node.traits();
  const bool relays = traits.indexed || traits.one_to_one() ||
                      (traits.relation == engine::Relation::kSelects && !traits.runs_in_tasks());
  return traits.batching() || (node.inputs().size() == 1 && !relays);
}

void bind_plan(nb::module_& module) {
  using engine::Plan;
  using engine::Traits;
  nb::class_<Plan>(module, "Plan", "A whole pipe, as a loader would run it.")
      .def(nb::init<const Pipe&>())
      .def_prop_ro("sharded", &Plan::sharded)
      .def_prop_ro("operators", operators_in)
      .def_prop_ro("collates_by_default", collates_by_default)
      .def_prop_ro("batching", [](const Plan& plan) { return plan.any(&Traits::batching); })
      .def_prop_ro(
          "batch_size",
          [](const Plan& plan) { return plan.batch() != engine::kNoStage ? plan.batch_size() : 0; })
      .def_prop_ro("lanes", [](const Plan& plan) { return plan.settings().lanes; })
      .def_prop_ro("fullsync", [](const Plan& plan) { return plan.settings().fullsync; });
  nb::class_<Node>(module, "Node", "A pipe's last stage.")
      .def_prop_ro("operator", [](const Node& node) { return operator_of(node.traits()); })
      .def_prop_ro("reads_many", reads_many)
      .def_prop_ro("batching", [](const Node& node) { return node.traits().batching(); })
      .def_prop_ro("live", [](const Node& node) { return node.traits().runs_reader(); })
      .def("follows",
           [](const Node& node, const Pipe& pipe) {
             return node.inputs().size() == 1 && node.inputs()[0] == pipe.node();
           })
      .def_prop_ro("one_to_one", [](const Node& node) { return node.traits().one_to_one(); });
  module.def(
      "last_node", [](const Pipe& pipe) { return pipe.node().get(); }, nb::rv_policy::reference,
      nb::keep_alive<0, 1>());
}

const Binding plan_binding(bind_plan);

}  // namespace
}  // namespace feedline::python
