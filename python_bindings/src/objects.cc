// Python objects that have no native form, as the engine sees them.

#include <algorithm>

#include "bindings.h"
#include "convert.h"
#include "feedline/core/internal/wire.h"
#include "feedline/core/json.h"
#include "feedline/pipes/internal/collate_rules.h"

namespace feedline::python {
namespace {

class PythonGenerator final : public Generator {
 public:
  explicit PythonGenerator(nb::handle iterator) : iterator_(iterator) {}

  std::optional<Value> next() override {
    return call_python([&]() -> std::optional<Value> {
      if (Call* call = Call::current()) seed_globals_for(*call);
      const nb::object item = nb::steal(PyIter_Next(iterator_.get().ptr()));
      if (item.is_valid()) return to_value(item);
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return std::nullopt;
    });
  }

 private:
  Reference iterator_;
};

bool may_change(const Value& value) {
  return value.is_sequence() || value.is(Value::Kind::kDict) || value.is(Value::Kind::kTensor);
}

/// When an object's contents can be had, as `_objects.unpacking` answers.
enum class Unpacking : std::uint8_t { kNever, kAtOnce, kOnDemand };

class PythonObject final : public Object {
 public:
  /// Contents that are cheap are taken now, so that collating them needs no GIL for each sample.
  PythonObject(nb::handle object, Unpacking unpacking, std::optional<std::size_t> bytes)
      : object_(object), type_name_(Py_TYPE(object.ptr())->tp_name), unpacking_(unpacking) {
    if (unpacking == Unpacking::kAtOnce) contents_ = fetch_contents();
    static PackageAttribute footprint("_objects", "footprint");
    if (!contents_) bytes_ = bytes ? *bytes : nb::cast<std::size_t>(footprint.get()(object));
  }

  nb::handle get() const noexcept { return object_.get(); }
  std::string type_name() const override { return type_name_; }

  std::optional<Value> unpack() const override {
    if (unpacking_ != Unpacking::kOnDemand) return contents_;
    return call_python([&] { return fetch_contents(); });
  }

  bool unpacks_slowly() const override { return unpacking_ == Unpacking::kOnDemand; }

  Value repack(Value contents) const override {
    return call_python([&] {
      const nb::object plain = to_python(contents, default_tensors());
      return to_value(package_attribute("_objects", "repack")(get(), plain));
    });
  }

  std::unique_ptr<Generator> iterate() const override {
    return call_python([&]() -> std::unique_ptr<Generator> {
      if (!nb::hasattr(get(), "__iter__") && PySequence_Check(get().ptr()) == 0) return nullptr;
      return std::make_unique<PythonGenerator>(nb::iter(get()));
    });
  }

  bool equals(const Object& other) const override {
    return this == &other || compare(other, Py_EQ);
  }
  bool less(const Object& other) const override { return compare(other, Py_LT); }

  std::string identity() const override {
    static PackageAttribute identity("_objects", "identity");
    return call_python([&] { return std::string(nb::str(identity.get()(get())).c_str()); });
  }

  Value likeness() const override {
    static PackageAttribute likeness("_objects", "likeness");
    return call_python([&] { return to_value(likeness.get()(get())); });
  }

  /// Mutable containers are copied as plain ones are. Any other object keeps its identity.
  ObjectPtr clone() const override {
    using Kind = Value::Kind;
    const Value contents = contents_.value_or(Value());
    if (contents.is(Kind::kTuple) && std::ranges::any_of(contents.as_list(), may_change)) {
      const Value copy = repack(deep_copy(contents));
      return copy.is(Kind::kObject) ? copy.as_object() : nullptr;
    }
    const bool is_array = contents.is(Kind::kTensor) && contents.as_tensor().ndim() > 0;
    if (!is_array && !contents.is(Kind::kDict) && !contents.is(Kind::kList)) return nullptr;
    return call_python(
        [&] { return wrap_object(nb::module_::import_("copy").attr("deepcopy")(get())); });
  }

  std::size_t footprint() const override {
    return contents_ ? feedline::footprint(*contents_) : bytes_;
  }

  Value dump() const override {
    return call_python(
        [&] { return to_value(package_attribute("_values.samples", "dump")(get())); });
  }

 private:
  std::optional<Value> fetch_contents() const {
    static PackageAttribute unpack("_objects", "unpack");
    // A container subclass may hold itself.
    if (Py_EnterRecursiveCall(" while converting a sample") != 0) throw nb::python_error();
    const std::unique_ptr<const Object, void (*)(const Object*)> leave(
        this, [](const Object*) { Py_LeaveRecursiveCall(); });
    const nb::object plain = unpack.get()(get());
    if (plain.is_none()) return std::nullopt;
    return to_value(plain);
  }

  bool compare(const Object& other, int operation) const {
    const nb::handle second = unwrap_object(other);
    return second.is_valid() && call_python([&] {
             const int answer = PyObject_RichCompareBool(get().ptr(), second.ptr(), operation);
             if (answer < 0) throw nb::python_error();
             return answer != 0;
           });
  }

  Reference object_;
  std::string type_name_;
  Unpacking unpacking_;
  std::optional<Value> contents_;
  std::size_t bytes_ = 0;
};

std::optional<Value> collate_by_rule(const List& column, Value::Kind listing) {
  static PackageAttribute rule_for("_collate_rules", "rule_for");
  return call_python([&]() -> std::optional<Value> {
    const Framework tensors = default_tensors();
    const nb::object rule = rule_for.get()(to_python(column[0], tensors));
    if (rule.is_none()) return std::nullopt;
    if (Call* call = Call::current()) seed_globals_for(*call);
    const Value batch = listing == Value::Kind::kTuple ? Value::tuple(column) : Value(column);
    return to_value(rule(to_python(batch, tensors)));
  });
}

/// Rules may apply to values of the same kinds as the `examples`.
void set_collate_rules(const Value& examples) {
  std::vector<Value::Kind> kinds(examples.as_list().size());
  std::ranges::transform(examples.as_list(), kinds.begin(), &Value::kind);
  engine::set_collate_rules(collate_by_rule, kinds);
}

const Binding objects_binding([](nb::module_& module) {
  module.def("set_collate_rules", set_collate_rules, nb::arg("examples"));
  set_object_loader([](const Value& dumped) -> Value {
    if (dumped.is(Value::Kind::kStr)) {
      return ObjectPtr(std::make_shared<BigInteger>(std::string(dumped.as_str())));
    }
    return call_python([&] {
      return to_value(
          package_attribute("_values.samples", "load")(to_python(dumped, Framework::kNumpy)));
    });
  });
});

}  // namespace

ObjectPtr wrap_opaque(nb::handle object, std::size_t bytes) {
  return std::make_shared<PythonObject>(object, Unpacking::kNever, bytes);
}

ObjectPtr wrap_object(nb::handle object) {
  static PackageAttribute unpacking("_objects", "unpacking");
  return std::make_shared<PythonObject>(
      object, static_cast<Unpacking>(nb::cast<int>(unpacking.get()(object.type()))), std::nullopt);
}

nb::handle unwrap_object(const Object& object) {
  const auto* wrapped = dynamic_cast<const PythonObject*>(&object);
  return wrapped != nullptr ? wrapped->get() : nb::handle();
}

}  // namespace feedline::python
