#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "feedline/core/object.h"
#include "feedline/pipes/function.h"
#include "feedline/pipes/internal/call.h"
#include "interpreter.h"

// Between Python objects and Values. Everything here needs the GIL.

namespace feedline::python {

/// Takes over what a call of Python's C API has made, or throws its error.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

/// Exact built-in types and arrays become Value's own kinds, arrays without a copy. Anything else
/// is wrapped, and comes back as the same object.
Value to_value(nb::handle object);

/// The engine's own tensors are shown in `tensors`, and others in the library they came from.
nb::object to_python(const Value& value, Framework tensors);

/// The same, but faster, for a value that leaves the pipe. A table's rows are made straight from
/// its columns, so a copy of one that is kept would go on holding its record batch.
nb::object hand_over(Value value, Framework tensors);

/// A str that keeps bytes which are no UTF-8, as `os.fsdecode` does.
nb::str to_str(std::string_view text);

/// A str for people to read, in which such bytes are escaped.
nb::str to_message(std::string_view text);

/// The current call's choice, or else torch where it is installed.
Framework default_tensors();

/// A view of an exact NumPy array or CPU torch tensor, or nothing for anything else.
std::optional<Tensor> view_array(nb::handle object);
nb::object to_array(const Tensor& tensor, Framework tensors);

/// A DLPack capsule, which releases the tensor unless a library takes it.
nb::object to_capsule(const Tensor& tensor);

/// `object` for the engine, with or without access to what it holds.
ObjectPtr wrap_object(nb::handle object);
ObjectPtr wrap_opaque(nb::handle object, std::size_t bytes = 0);

/// The Python object in such a one. Null for C++ objects.
nb::handle unwrap_object(const Object& object);

/// A Python callable, or the native function that an object holds in `_function`.
FunctionPtr to_function(nb::handle callable);

/// Where it is set, seeds the process's global generators for the current call, once.
void seed_globals_for(Call& call);

}  // namespace feedline::python

namespace nanobind::detail {

template <>
struct type_caster<feedline::Value> {
  NB_TYPE_CASTER(feedline::Value, const_name("object"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = feedline::python::to_value(source);
      return true;
    } catch (...) {
      return false;
    }
  }

  static handle from_cpp(const feedline::Value& source, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    try {
      return feedline::python::to_python(source, feedline::python::default_tensors()).release();
    } catch (python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    }
    return {};
  }
};

/// None gives an empty Callable.
template <>
struct type_caster<feedline::Callable> {
  NB_TYPE_CASTER(feedline::Callable, const_name("object"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      if (!source.is_none()) value = feedline::python::to_function(source);
      return true;
    } catch (...) {
      return false;
    }
  }
};

// Both accept None without each argument having to say so.
template <>
struct has_arg_defaults<feedline::Value> : std::true_type {};
template <>
struct has_arg_defaults<feedline::Callable> : std::true_type {};

}  // namespace nanobind::detail
