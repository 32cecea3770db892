// Lets the transforms take Pillow's images and torchvision's tv_tensors.

#include "feedline/pipes/internal/foreign_images.h"

#include "bindings.h"
#include "convert.h"

namespace feedline::python {
namespace {

class PythonImages final : public vision::ForeignImages {
 public:
  Role role(const Object& object) const override {
    const nb::handle handle = unwrap_object(object);
    if (!handle.is_valid()) return Role::kUnknown;
    return call_python(
        [&] { return static_cast<Role>(nb::cast<int>(helper("role")(handle.type()))); });
  }

  vision::BoxFormat box_format(const Object& boxes) const override {
    return call_python(
        [&] { return nb::cast<vision::BoxFormat>(helper("box_format")(unwrap_object(boxes))); });
  }

  vision::Size canvas(const Object& boxes) const override {
    return call_python([&] {
      const nb::object sides = unwrap_object(boxes).attr("canvas_size");
      return vision::Size(nb::cast<int>(sides[0]), nb::cast<int>(sides[1]));
    });
  }

  Value bytes(const Object& file) const override {
    return call_python([&] { return to_value(nb::builtins()["bytes"](unwrap_object(file))); });
  }

  Value pixels(const Object& picture, const io::ImageOptions* options) const override {
    return call_python([&] {
      const nb::handle image = unwrap_object(picture);
      if (options == nullptr) return to_value(helper("pixels")(image));
      return to_value(helper("decoded")(image, options->mode, options->apply_exif_orientation,
                                        options->max_pixels));
    });
  }

  Value rewrap(const Object& original, const Value& result, vision::Size canvas) const override {
    return call_python([&] {
      return to_value(helper("rewrap")(unwrap_object(original),
                                       to_python(result, Framework::kTorch), canvas.height,
                                       canvas.width));
    });
  }

 private:
  static nb::object helper(const char* name) { return package_attribute("vision._foreign", name); }
};

const Binding foreign_images([](nb::module_& /*module*/) {
  static const auto* const images = new PythonImages;
  vision::set_foreign_images(*images);
});

}  // namespace
}  // namespace feedline::python
