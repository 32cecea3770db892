#include "feedline/pipes/video.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/variant.h>

#include <cstdint>
#include <optional>
#include <variant>

#include "bindings.h"
#include "convert.h"
#include "file_arguments.h"

namespace feedline::python {
namespace {

Value video_facts(const Value& file, const video::Limits& limits) {
  const video::Info info = video::info(file, limits);
  return Dict{
      {"frames", info.frames}, {"fps", info.fps}, {"width", info.width}, {"height", info.height}};
}

void bind_video_classes(nb::module_& module) {
  nb::enum_<video::Start>(module, "ClipStart")
      .value("RANDOM", video::Start::kRandom)
      .value("CENTER", video::Start::kCenter)
      .value("UNIFORM", video::Start::kUniform);
  nb::enum_<video::Padding>(module, "ClipPadding")
      .value("NONE", video::Padding::kNone)
      .value("LAST", video::Padding::kLast)
      .value("LOOP", video::Padding::kLoop);
  nb::class_<video::Limits>(module, "VideoLimits")
      .def(nb::init<std::int64_t, std::int64_t, double>());
}

void bind_video(nb::module_& module) {
  module.def(
      "video_decode",
      [](int frames, std::int64_t stride, std::optional<double> fps,
         std::variant<video::Start, std::int64_t> start, video::Padding pad,
         const video::Limits& limits) {
        return video::decode(frames, {stride, fps, start, pad, limits});
      },
      nb::arg("frames"), nb::arg("stride"), nb::arg("fps").none(), nb::arg("start"), nb::arg("pad"),
      nb::arg("limits"));
  module.def("video_info", video_facts, nb::call_guard<InterruptibleSearch>());
}

const Binding video_classes(bind_video_classes, Binding::Phase::kClasses);
const Binding video_functions(bind_video);

}  // namespace
}  // namespace feedline::python
