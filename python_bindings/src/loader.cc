#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "cuda_tensors.h"
#include "feedline/reading_service/data_loader.h"
#include "feedline/reading_service/internal/measuring.h"
#include "flat_list.h"
#include "stats.h"

namespace feedline::python {
namespace {

using Released = nb::call_guard<WithoutGil>;

/// Runs `call` without the GIL.
template <class F>
auto released(const F& call) {
  const WithoutGil guard;
  return call();
}

class Iterator {
 public:
  Iterator(Epoch epoch, Framework tensors) : epoch_(std::move(epoch)), tensors_(tensors) {}
  Iterator(Iterator&&) noexcept = default;

  ~Iterator() {
    released([&] { epoch_.reset(); });
  }

  template <std::optional<Value> (Epoch::*kRead)()>
  nb::object read() {
    if (std::exchange(busy_, true)) throw nb::value_error("this iterator is already running");
    const std::unique_ptr<bool, void (*)(bool*)> done(&busy_, [](bool* busy) { *busy = false; });
    std::optional<Value> batch = released([&] { return ((*epoch_).*kRead)(); });
    if (!batch) throw nb::stop_iteration();
    return hand_over(std::move(*batch), tensors_);
  }

 private:
  std::optional<Epoch> epoch_;
  Framework tensors_;
  bool busy_ = false;  // guarded by the GIL
};

/// An iterator that keeps `owner` alive where the garbage collector can see it.
nb::typed<nb::object, Iterator> owned_by(nb::handle owner, Iterator iterator) {
  nb::object result = nb::cast(std::move(iterator));
  nb::setattr(result, "_owner", owner);
  return result;
}

class PythonLoader {
 public:
  PythonLoader(const Pipe& pipe, const LoaderOptions& options)
      : tensors(options.tensors), loader_(std::make_shared<DataLoader>(pipe, options)) {}
  PythonLoader(const PythonLoader&) = delete;
  PythonLoader& operator=(const PythonLoader&) = delete;
  ~PythonLoader() { dispose(std::move(loader_)); }

  DataLoader* operator->() const noexcept { return loader_.get(); }

  const Framework tensors;

 private:
  std::shared_ptr<DataLoader> loader_;
};

/// A method of DataLoader, to be bound with the GIL released.
template <auto kMethod, class... Arguments>
auto forward(const PythonLoader& loader, const Arguments&... arguments) {
  return (loader.operator->()->*kMethod)(arguments...);
}

void construct(PythonLoader* self, const Pipe& pipe, const Service& service, std::uint64_t seed,
               Uneven uneven, std::int64_t prefetch, bool torch, bool pin_memory,
               const std::optional<std::string>& device, bool skip_errors, std::int64_t max_errors,
               std::optional<double> max_error_share, std::optional<double> timeout,
               std::optional<std::int64_t> memory_limit, double patience) {
  new (self) PythonLoader(pipe, {.reading_service = service,
                                 .seed = seed,
                                 .uneven = uneven,
                                 .prefetch = prefetch,
                                 .pin_memory = pin_memory,
                                 .device = device,
                                 .consumer_stream = current_stream,
                                 .free_device_memory = free_cached_memory,
                                 .on_error = skip_errors ? OnError::kSkip : OnError::kRaise,
                                 .max_errors = max_errors,
                                 .timeout = timeout,
                                 .tensors = torch ? Framework::kTorch : Framework::kNumpy,
                                 .poll = check_signals,
                                 .max_error_share = max_error_share,
                                 .memory_limit = memory_limit,
                                 .patience = patience,
                                 .preparer = &flattener()});
}

/// Each batch becomes Python objects, as in a loop over the loader.
nb::object measure_loader(const PythonLoader& loader, double seconds, nb::handle report,
                          const std::optional<nb::bytes>& trace) {
  Measuring how{.seconds = seconds};
  how.consume = [&](const Value& batch) {
    call_python([&] {
      hand_over(batch, loader.tensors);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  };
  how.report = [&](double elapsed, std::uint64_t samples) {
    call_python([&] { report(elapsed, samples); });
  };
  if (trace) how.trace.emplace(trace->c_str(), trace->size());
  const Value fields = released([&] { return fields_of(measure(*loader.operator->(), how)); });
  return to_python(fields, Framework::kNumpy);
}

void bind_types(nb::module_& module) {
  nb::enum_<Uneven>(module, "Uneven")
      .value("balance", Uneven::kBalance)
      .value("mask", Uneven::kMask)
      .value("drop", Uneven::kDrop)
      .value("allow", Uneven::kAllow);
  nb::class_<Iterator>(module, "Iterator", nb::dynamic_attr())
      .def("__iter__", [](nb::handle_t<Iterator> self) { return self; })
      .def("__next__", &Iterator::read<&Epoch::next>)
      .def("_peek", &Iterator::read<&Epoch::peek>);
}

void bind_loader(nb::module_& module) {
  using Number = std::uint64_t;
  nb::class_<PythonLoader>(module, "Loader", nb::is_weak_referenceable())
      .def("__init__", construct)
      .def(
          "iterate",
          [](const PythonLoader& loader, nb::handle owner) {
            return owned_by(owner, {loader->iterate(), loader.tensors});
          },
          nb::keep_alive<0, 1>())
      .def("epoch", forward<&DataLoader::epoch>, Released())
      .def("rank", forward<&DataLoader::rank>, Released())
      .def("world_size", forward<&DataLoader::world_size>, Released())
      .def("size", forward<&DataLoader::size>, Released())
      .def("set_epoch", forward<&DataLoader::set_epoch, Number>, Released())
      .def("seed", forward<&DataLoader::seed, Number>, Released())
      .def("skip", forward<&DataLoader::skip, Number>, Released())
      .def(
          "load_state_dict",
          [](const PythonLoader& loader, const Value& state, bool strict, const Value& exclude) {
            loader->load_state_dict(state, {.strict = strict, .exclude = exclude.as_list()});
          },
          Released())
      .def("origins",
           [](const PythonLoader& loader) {
             return to_python(released([&] { return loader->origins(); }), Framework::kNumpy);
           })
      .def("set_pipe", forward<&DataLoader::set_pipe, Pipe>, Released())
      .def("start_trace",
           [](const PythonLoader& loader, const nb::bytes& path) {
             const std::string bytes(path.c_str(), path.size());
             released([&] { loader->start_trace(bytes); });
           })
      .def("stop_trace", forward<&DataLoader::stop_trace>, Released())
      .def("stats",
           [](const PythonLoader& loader) {
             return to_python(released([&] { return fields_of(loader->stats()); }),
                              Framework::kNumpy);
           })
      .def("measure", measure_loader, nb::arg(), nb::arg(), nb::arg().none())
      .def("shutdown", forward<&DataLoader::shutdown>, Released())
      .def("explain",
           [](const PythonLoader& loader) {
             return to_message(released([&] { return loader->explain(); }));
           })
      .def("state_dict",
           [](const PythonLoader& loader) {
             return to_python(released([&] { return loader->state_dict(); }), Framework::kNumpy);
           })
      .def("gather", [](const PythonLoader& loader, const Value& outputs) {
        return to_python(released([&] { return loader->gather(outputs); }), loader.tensors);
      });
  module.def("iterate", [](const Pipe& pipe, nb::handle owner) {
    const Framework tensors = default_tensors();
    return owned_by(owner, {iterate(pipe, tensors, check_signals), tensors});
  });
  module.def("is_in_use", [](const Pipe& pipe) { return pipe.node().use_count() > 1; });
  module.def("dispose_pending", dispose_pending);
}

const Binding loader_classes(bind_types, Binding::Phase::kClasses);
const Binding loader_binding(bind_loader);

}  // namespace
}  // namespace feedline::python
