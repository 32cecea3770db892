// Python iterables as sources, and generator functions as operators.

#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/internal/groups.h"
#include "feedline/pipes/sources.h"

namespace feedline::python {
namespace {

constexpr auto kOwn = WithGil::Thread::kOwn;

/// What a `compose` function iterates. The function may keep it for longer than the input lives.
struct Upstream {
  nb::object next() const {
    if (*input == nullptr) throw Error("the input of compose was used after its epoch had ended");
    std::optional<Value> value;
    {
      const WithoutGil released;
      value = (*input)->next();
    }
    if (!value) throw nb::stop_iteration();
    return to_python(*value, default_tensors());
  }

  std::shared_ptr<Generator*> input;
};

/// Drives one `_readers.Pass`.
class PythonReader final : public Reader {
 public:
  PythonReader(nb::handle pass, std::shared_ptr<Generator*> input)
      : pass_(pass), input_(std::move(input)) {}

  ~PythonReader() override {
    if (input_) *input_ = nullptr;
  }

  std::optional<Value> next() override {
    if (!items_) {
      call_python(
          [&] {
            items_ = wrap_opaque(pass_.get().attr("start")())->iterate();
            has_position_ = nb::cast<bool>(pass_.get().attr("has_position"));
          },
          kOwn);
    }
    return items_->next();
  }

  std::optional<Value> save() const override {
    if (!has_position_) return std::nullopt;
    return call_python([&] { return to_value(pass_.get().attr("save")()); }, kOwn);
  }

  void restore(const Value& position) override {
    call_python([&] { pass_.get().attr("restore")(to_python(position, Framework::kNumpy)); }, kOwn);
  }

  void enter(const std::function<void()>& calls) override {
    const WithGil gil(kOwn);
    calls();
  }

 private:
  Reference pass_;
  std::shared_ptr<Generator*> input_;
  std::unique_ptr<Generator> items_;
  bool has_position_ = false;
};

Pipe make_stream(nb::handle make_pass, const std::string& name, bool repeatable, bool sharded) {
  const auto factory = [make_pass = std::make_shared<Reference>(make_pass)] {
    const Call& call = *Call::current();
    return call_python(
        [&] {
          const nb::object epoch = call.sets_epoch() ? nb::cast(call.epoch()) : nb::none();
          return std::make_unique<PythonReader>(make_pass->get()(epoch), nullptr);
        },
        kOwn);
  };
  return stream(factory, {name, repeatable, sharded});
}

Pipe compose(const Pipe& pipe, nb::handle make_pass, const std::string& name) {
  const auto factory = [make_pass = std::make_shared<Reference>(make_pass)](Generator& input) {
    const auto shared = std::make_shared<Generator*>(&input);
    return call_python(
        [&] { return std::make_unique<PythonReader>(make_pass->get()(Upstream{shared}), shared); },
        kOwn);
  };
  return pipe.compose(factory, name);
}

const Binding readers_binding([](nb::module_& module) {
  nb::class_<Upstream>(module, "Upstream")
      .def("__iter__", [](nb::handle self) { return self; })
      .def("__next__", &Upstream::next);
  module.def("stream", make_stream);
  module.def("compose", compose);
  module.def("as_groups", engine::as_groups);
});

}  // namespace
}  // namespace feedline::python
