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

/// `make_program` returns the command line, the recipe, and what to call before each epoch.
workers::Program program_from(const Reference& make_program) {
  return call_python([&] {
    const nb::object made = make_program.get()();
    std::vector<std::string> arguments;
    for (const nb::handle argument : made[0]) arguments.push_back(to_bytes(argument));
    const auto before_epoch = [hook = std::make_shared<Reference>(made[2])](std::uint64_t epoch) {
      call_python([&] { hook->get()(epoch); });
    };
    return workers::Program{
        {"python", arguments.at(0), arguments}, to_bytes(made[1]), before_epoch};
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

void serve_workers(nb::handle build, nb::handle init, nb::handle fork, nb::handle set_epoch) {
  const auto build_pipe = [&](std::string_view recipe) {
    return call_python([&] {
      const nb::object view = nb::steal(PyMemoryView_FromMemory(
          const_cast<char*>(recipe.data()), static_cast<Py_ssize_t>(recipe.size()), PyBUF_READ));
      return nb::cast<Pipe>(build(view));
    });
  };
  const WithoutGil released;
  workers::serve({
      .build = build_pipe,
      .init = [&](std::size_t id, std::size_t count) { call_python([&] { init(id, count); }); },
      .fork = [&] { return call_python([&] { return nb::cast<pid_t>(fork()); }); },
      .set_epoch = [&](std::uint64_t epoch) { call_python([&] { set_epoch(epoch); }); },
  });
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
