// Pillow as the decoder of the image formats that the engine has no codec for.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/image.h"

namespace feedline::python {
namespace {

/// Needs the GIL. Pillow releases it while it decodes.
Tensor pillow_pixels(std::string_view bytes, std::string_view format,
                     const io::ImageOptions& options) {
  static PackageAttribute image_file("_values.pillow", "ImageFile");
  const nb::object file = image_file.get()(nb::bytes(bytes.data(), bytes.size()), to_str(format));
  for (const nb::handle area : file.attr("areas")()) {
    const auto [width, height] = nb::cast<std::pair<std::int64_t, std::int64_t>>(area);
    io::check_image_size(width, height, options);
  }
  const bool unchanged = options.mode == io::ImageMode::kUnchanged;
  return view_array(file.attr("pixels")(unchanged, options.apply_exif_orientation)).value();
}

Tensor decode_with_pillow(std::string_view bytes, std::string_view format,
                          const io::ImageOptions& options) {
  const WithGil gil;
  try {
    return pillow_pixels(bytes, format, options);
  } catch (const nb::python_error& error) {
    // Pillow reports a bad file with exceptions of many types.
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw_foreign(error);
    const DataError bad(
        fmt::format("cannot read the {} image: {}", format, nb::str(error.value()).c_str()));
    throw error.matches(PyExc_ImportError) ? bad.unskippable() : bad;
  }
}

const Binding pillow_binding([](nb::module_& /*module*/) {
  io::set_foreign_decoder(decode_with_pillow);
});

}  // namespace
}  // namespace feedline::python
