// Both ends of worker processes that run Python.

#include <nanobind/stl/optional.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/reading_service/internal/worker_program.h"
#include "feedline/reading_service/multi_processing.h"

namespace feedline::python {
namespace {

std::string to_bytes(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

/// The methods of a `_worker.hooks.Hooks`.
workers::WorkerHooks hooks_from(nb::handle object) {
  const auto hooks = std::make_shared<Reference>(object);
  const auto call = [hooks](const char* method, auto... arguments) {
    call_python([&] { hooks->get().attr(method)(arguments...); });
  };
  const auto build = [hooks](std::string_view recipe) {
    return call_python([&] {
      const nb::object view = nb::steal(PyMemoryView_FromMemory(
          const_cast<char*>(recipe.data()), static_cast<Py_ssize_t>(recipe.size()), PyBUF_READ));
      return nb::cast<Pipe>(hooks->get().attr("build")(view));
    });
  };
  return {
      .build = build,
      .init = [call](std::size_t id, std::size_t count) { call("init", id, count); },
      .fork =
          [hooks] {
            return call_python([&] { return nb::cast<pid_t>(hooks->get().attr("fork")()); });
          },
      .set_epoch = [call](std::uint64_t epoch) { call("set_epoch", epoch); },
      .finish = [call] { call("finish"); },
      .preload =
          [call](std::string_view libraries) { call("preload", std::string(libraries).c_str()); },
  };
}

/// `make_program` returns a `_workers._Program`.
workers::Program program_from(const Reference& make_program) {
  return call_python([&] {
    const nb::object made = make_program.get()();
    workers::Program program;
    if (const nb::object hook = made.attr("before_epoch"); !hook.is_none()) {
      program.before_epoch = [kept = std::make_shared<Reference>(hook)](std::uint64_t epoch) {
        call_python([&] { kept->get()(epoch); });
      };
    }
    if (const nb::object hooks = made.attr("forked"); !hooks.is_none()) {
      program.forked = hooks_from(hooks);
      return program;
    }
    std::vector<std::string> arguments;
    for (const nb::handle argument : made.attr("command")) arguments.push_back(to_bytes(argument));
    program.command = {"python", arguments.at(0), arguments};
    program.recipe = to_bytes(made.attr("recipe"));
    program.libraries = to_bytes(made.attr("libraries"));
    return program;
  });
}

/// Asks for the same workers as the C++ service, but for their program.
class PythonWorkers final : public ReadingService {
 public:
  PythonWorkers(std::optional<int> num_workers, int max_restarts, nb::handle make_program) {
    const auto plain = MultiProcessingReadingService(num_workers, {max_restarts}).worker_demand();
    if (!plain) return;
    demand_ = std::make_shared<workers::Demand>(*plain);
    demand_->make_program = [make = std::make_shared<Reference>(make_program)](const Pipe&) {
      return program_from(*make);
    };
  }

  std::shared_ptr<const workers::Demand> worker_demand() const override { return demand_; }

 private:
  std::shared_ptr<workers::Demand> demand_;
};

void serve_workers(nb::handle object) {
  const workers::WorkerHooks hooks = hooks_from(object);
  const WithoutGil released;
  workers::serve(hooks);
}

const Binding binding([](nb::module_& module) {
  module.def("multi_processing_service",
             [](std::optional<int> num_workers, int max_restarts, nb::handle make_program) {
               return Service(PythonWorkers(num_workers, max_restarts, make_program));
             });
  module.def("serve_workers", serve_workers);
});

}  // namespace
}  // namespace feedline::python
