// The built-in services of the rank's own process, and those that users write in Python.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/reading_service/distributed.h"

namespace feedline::python {
namespace {

/// A task as a callable for a `concurrent.futures.Executor`.
struct NativeTask {
  void run() {
    const WithoutGil released;
    task();
  }

  std::function<void()> task;
};

class FuturesExecutor final : public Executor {
 public:
  FuturesExecutor(nb::handle executor, std::size_t cores)
      : executor_(executor),
        concurrency_(
            nb::cast<std::size_t>(nb::getattr(executor, "_max_workers", nb::int_(cores)))) {}

  ~FuturesExecutor() override {
    const WithGil gil;
    try {
      executor_.get().attr("shutdown")();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(executor_.get());
    }
  }

  std::size_t concurrency() const override { return concurrency_; }

  void submit(std::function<void()> task) override {
    call_python([&] { executor_.get().attr("submit")(NativeTask{std::move(task)}); });
  }

 private:
  Reference executor_;
  std::size_t concurrency_;
};

class PythonService final : public ReadingService {
 public:
  explicit PythonService(nb::handle service) : service_(std::make_shared<Reference>(service)) {}

  std::unique_ptr<Executor> make_executor(std::size_t cores) const override {
    return call_python([&]() -> std::unique_ptr<Executor> {
      const nb::object executor = service_->get().attr("_checked_executor")(cores);
      if (executor.is_none()) return nullptr;
      return std::make_unique<FuturesExecutor>(executor, cores);
    });
  }

  std::optional<Ranks> ranks() const override {
    return call_python([&]() -> std::optional<Ranks> {
      const nb::object place = service_->get().attr("ranks")();
      if (place.is_none()) return std::nullopt;
      const auto [rank, world_size] = nb::cast<std::pair<int, int>>(place);
      return Ranks{rank, world_size};
    });
  }

 private:
  ReferencePtr service_;
};

const Binding services_classes([](nb::module_& module) { nb::class_<Service>(module, "Service"); },
                               Binding::Phase::kClasses);

const Binding services_binding([](nb::module_& module) {
  nb::class_<NativeTask>(module, "NativeTask").def("__call__", &NativeTask::run);
  module.def("in_process_service", [](std::optional<int> num_threads) {
    return Service(InProcessReadingService(num_threads));
  });
  module.def("sequential_service", [](std::vector<Service> services) {
    return Service(SequentialReadingService(std::move(services)));
  });
  module.def("in_memory_ranks", &in_memory_ranks);
  module.def("python_service", [](nb::handle service) { return Service(PythonService(service)); });
});

}  // namespace
}  // namespace feedline::python
