// Tensors on a GPU, which reach their library through DLPack.

#include "cuda_tensors.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <bit>

#include "bindings.h"
#include "convert.h"

namespace feedline::python {
namespace {

struct DeviceTensor {
  std::pair<int, int> dlpack_device() const { return {kDLCUDA, *tensor.device()}; }

  Tensor tensor;
};

/// The protocol numbers streams as the driver does, but for -1, which asks for no ordering.
nb::object export_for(const DeviceTensor& self, std::optional<std::intptr_t> stream,
                      nb::handle /*max_version*/, std::optional<std::pair<int, int>> dl_device,
                      std::optional<bool> copy) {
  if (copy.value_or(false) || (dl_device && dl_device != self.dlpack_device())) {
    throw nb::buffer_error("a loader's tensor can only be shared, on its own device");
  }
  if (stream.value_or(0) < -1) throw nb::value_error("stream must be a CUDA stream, -1 or None");
  if (stream != -1) use_on_stream(self.tensor, std::bit_cast<CudaStream>(stream.value_or(0)));
  return to_capsule(self.tensor);
}

void bind(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<DeviceTensor>(module, "DeviceTensor", "A tensor on a GPU, for any `from_dlpack`.")
      .def("__dlpack__", export_for, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", &DeviceTensor::dlpack_device)
      .def_prop_ro("shape", [](const DeviceTensor& self) {
        nb::list extents;
        for (const std::int64_t extent : self.tensor.shape()) extents.append(extent);
        return nb::typed<nb::tuple, int, nb::ellipsis>(nb::tuple(extents));
      });
}

const Binding classes(bind, Binding::Phase::kClasses);

}  // namespace

nb::object to_device_array(const Tensor& tensor, Framework tensors) {
  nb::object exporter = nb::cast(DeviceTensor{tensor});
  if (tensors != Framework::kTorch) return exporter;
  return nb::module_::import_("torch").attr("from_dlpack")(exporter);
}

CudaStream current_stream(int device) {
  return call_python([&] {
    const nb::object handle = package_attribute("_values.cuda", "current_stream")(device);
    return std::bit_cast<CudaStream>(nb::cast<std::uintptr_t>(handle));
  });
}

void free_cached_memory() {
  call_python([] { package_attribute("_values.cuda", "free_cached_memory")(); });
}

}  // namespace feedline::python
