// Python callables as the engine's functions, and what they may ask while they run.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "draw_watch.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/draws.h"
#include "thread_activity.h"

namespace feedline::python {
namespace {

/// Guarded by the GIL.
PyObject* sample_seeder = nullptr;

/// Calling a weak proxy costs more than calling its object. One that has lost it raises when
/// called.
nb::object behind_proxy(nb::handle callable) {
  if (!PyWeakref_CheckProxy(callable.ptr())) return nb::borrow(callable);
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* object = nullptr;
  return PyWeakref_GetRef(callable.ptr(), &object) == 1 ? nb::steal(object) : nb::borrow(callable);
#else
  const nb::handle object = PyWeakref_GetObject(callable.ptr());
  return nb::borrow(object.is_none() ? callable : object);
#endif
}

class PythonFunction final : public Function {
 public:
  PythonFunction(nb::handle callable, std::string name)
      : Function({.name = name, .interpreted = true}),
        callable_(callable),
        takes_many_(nb::hasattr(behind_proxy(callable).type(), kApplyMany)),
        watch_(std::move(name),
               "Draw from fl.rng() instead, or use the workers of MultiProcessingReadingService, "
               "which seed the global generators for each sample.") {}

  Value apply(Value input, Call& call) const override {
    if (PyGILState_Check() == 0) return call_python([&] { return apply(std::move(input), call); });
    if (watch_.wants_call() && is_watched()) [[unlikely]] {
      return call_watched(input, call);
    }
    return call_with(input, call);
  }

  std::optional<List> apply_many(const List& inputs, Call& call) const override {
    if (!takes_many_) return std::nullopt;
    return call_python([&]() -> std::optional<List> {
      if (draws_globally_) return std::nullopt;
      const nb::object many = behind_proxy(callable_.get()).attr(kApplyMany);
      // A worker seeds the global generators for each sample, which one call for many cannot do.
      seed_globals_for(call);
      const nb::object states = sample_seeder != nullptr ? generator_states() : nb::object();
      const Py_ssize_t modules = PyDict_Size(PyImport_GetModuleDict());
      const nb::object results = many(to_python(inputs, call.tensors()));
      if (states.is_valid() && !generators_moved_since(states).empty()) draws_globally_ = true;
      // A library that the call itself loaded may have drawn unseen.
      const bool loaded = states.is_valid() && modules != PyDict_Size(PyImport_GetModuleDict()) &&
                          nb::len(states) != nb::len(generator_states());
      if (results.is_none() || draws_globally_ || loaded) return std::nullopt;
      List values;
      for (const nb::handle result : results) values.push_back(to_value(result));
      return values;
    });
  }

  void enter(const std::function<void()>& calls) const override {
    const RunningFor running(this);
    const WithGil gil(WithGil::Thread::kOwn);
    is_watched() ? watch_.run_task(calls) : calls();
  }

 private:
  /// The method of a callable that takes a list of inputs, and returns their results or None.
  static constexpr const char* kApplyMany = "_feedline_apply_many";

  /// `pipe[i]` is only a look at a sample, or else part of a call that is watched itself.
  bool is_watched() const {
    return sample_seeder == nullptr && RunningFor::current() == this && !engine::FixedRun::active();
  }

  [[gnu::noinline]] Value call_watched(Value& input, Call& call) const {
    Value result;
    watch_.run_call([&] { result = call_with(input, call); });
    return result;
  }

  /// It runs for every sample, where a further call would show beside a cheap function.
  [[gnu::always_inline]] Value call_with(Value& input, Call& call) const {
    try {
      seed_globals_for(call);
      const nb::object argument = to_python(std::exchange(input, {}), call.tensors());
      const nb::object callable = behind_proxy(callable_.get());
      const nb::object result =
          nb::steal(call.spread ? PyObject_CallObject(callable.ptr(), argument.ptr())
                                : PyObject_CallOneArg(callable.ptr(), argument.ptr()));
      if (!result.is_valid()) throw nb::python_error();
      return to_value(result);
    } catch (const nb::python_error& error) {
      throw_foreign(error);
    }
  }

  Reference callable_;
  bool takes_many_;
  /// Both are guarded by the GIL.
  mutable bool draws_globally_ = false;
  mutable DrawWatch watch_;
};

/// The current call's NumPy generator. `Call::binding_state` is None at first, then True once the
/// global generators are seeded, or this generator once there is one.
nb::object sample_rng() {
  Rng& source = rng();
  Value& state = Call::current()->binding_state;
  if (!state.is(Value::Kind::kObject)) {
    const std::uint64_t high = source();
    state = wrap_opaque(package_attribute("_random", "make_generator")(high, source()));
  }
  return nb::borrow(unwrap_object(*state.as_object()));
}

/// Bytes for a result of the current call. A worker hands these back without copying them.
nb::object result_memory(std::int64_t size) {
  const Call* call = Call::current();
  if (call == nullptr) return nb::none();
  return to_python(call->output({DType::kUInt8, {size}}), call->tensors());
}

const Binding functions_classes(
    [](nb::module_& module) { nb::class_<Function>(module, "Function"); },
    Binding::Phase::kClasses);

const Binding functions_binding([](nb::module_& module) {
  module.def("sample_rng", sample_rng);
  module.def("result_memory", result_memory, nb::arg("size"));
  // Unlike Python's own warnings, these reach the trainer from a worker.
  module.def("warn", [](const std::string& message) { warn(message); });
  module.def(
      "set_sample_seeder",
      [](const std::optional<nb::typed<nb::callable, void(std::uint64_t)>>& seeder) {
        Py_XSETREF(sample_seeder, seeder ? seeder->inc_ref().ptr() : nullptr);
      },
      nb::arg("seeder"));
});

}  // namespace

void seed_globals_for(Call& call) {
  if (sample_seeder == nullptr || !call.binding_state.is_none()) return;
  // A pipe inside a function draws on where that function's sample has got to.
  if (engine::FixedRun::active()) return;
  call.binding_state = true;
  nb::handle{sample_seeder}(scramble(call.key()));
}

FunctionPtr to_function(nb::handle callable) {
  const nb::object native = nb::getattr(callable, "_function", callable);
  if (nb::isinstance<Function>(native)) return nb::cast<FunctionPtr>(native);
  return std::make_shared<PythonFunction>(
      callable, nb::cast<std::string>(package_attribute("_arguments", "name_of")(callable)));
}

}  // namespace feedline::python
