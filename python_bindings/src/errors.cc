// Exceptions and messages, in both directions.

#include "feedline/core/errors.h"

#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/cancellation.h"

namespace feedline::python {
namespace {

void raise(nb::handle type, const std::exception& error) {
  PyErr_SetObject(type.ptr(), to_message(error.what()).ptr());
}

void raise_own(const char* name, const std::exception& error) {
  raise(package_attribute("_errors", name), error);
}

void raise_again(const ForeignError& error) {
  const nb::handle original = error.exception() ? unwrap_object(*error.exception()) : nb::handle();
  if (!original.is_valid()) return raise(PyExc_RuntimeError, error);
  const nb::object exception =
      package_attribute("_errors", "with_context")(original, to_message(error.context()));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ForeignError& error) {
    raise_again(error);
  } catch (const DataError& error) {
    const nb::object exception =
        package_attribute("_errors", "DataError")(to_message(error.what()));
    if (!error.skippable()) exception.attr("_skippable") = false;
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (const StepTimeoutError& error) {
    raise_own("StepTimeoutError", error);
  } catch (const WorkerError& error) {
    raise_own("WorkerError", error);
  } catch (const DistributedError& error) {
    raise_own("DistributedError", error);
  } catch (const StateError& error) {
    raise_own("StateError", error);
  } catch (const UnevenError& error) {
    raise_own("UnevenError", error);
  } catch (const Error& error) {
    raise_own("Error", error);
  } catch (const engine::Cancelled& error) {
    raise(PyExc_GeneratorExit, error);
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error);
  } catch (const std::invalid_argument& error) {
    raise(PyExc_ValueError, error);
  }
}

void report(Notice notice, const std::string& message) {
  call_python([&] {
    package_attribute("_errors", notice == Notice::kWarning ? "warn" : "log")(to_message(message));
  });
}

const Binding errors_binding([](nb::module_& /*module*/) {
  nb::register_exception_translator(translate);
  set_log_sink(report);
});

}  // namespace

void throw_foreign(const nb::python_error& error) {
  const nb::object judged = package_attribute("_errors", "judge")(error.value());
  throw ForeignError(nb::cast<std::string>(judged[1]), wrap_opaque(judged[0]),
                     nb::cast<bool>(judged[2]));
}

}  // namespace feedline::python
