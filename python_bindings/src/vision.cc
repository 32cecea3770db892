#include "feedline/pipes/vision.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings.h"
#include "convert.h"
#include "feedline/pipes/internal/call.h"

namespace feedline::python {
namespace {

using vision::Fill;
using vision::Interpolation;
using vision::Mode;
using vision::PaddingMode;
using vision::Point;
using vision::Range;

/// The library of `value`, or of its first field that is a tensor.
std::optional<Framework> library_of(const Value& value) {
  if (value.is(Value::Kind::kTensor)) return value.as_tensor().framework();
  List fields = value.is_sequence() ? value.as_list() : List();
  if (value.is(Value::Kind::kDict)) {
    for (const auto& field : value.as_dict()) fields.push_back(field.second);
  }
  const auto found = std::ranges::find(fields, Value::Kind::kTensor, &Value::kind);
  return found == fields.end() ? std::nullopt : library_of(*found);
}

/// The result, and what a Python callable on the way sees, is in the library of `image`.
nb::object call(const Function& transform, nb::handle image) {
  Value value = to_value(image);
  Call::Setting setting;
  const std::optional<Framework> library = library_of(value);
  setting.tensors = library ? *library : default_tensors();
  if (transform.traits().randomness != Randomness::kNone) {
    setting.key = Call::current() != nullptr ? rng()() : Rng::from_entropy()();
  }
  {
    const WithoutGil released;
    Call own(setting, 0);
    value = transform.apply(std::move(value), own);
  }
  return to_python(value, setting.tensors);
}

void bind_enums(nb::module_& module) {
  nb::enum_<Mode>(module, "ImageMode")
      .value("RGB", Mode::kRgb)
      .value("RGB_ALPHA", Mode::kRgbAlpha)
      .value("GRAY", Mode::kGray)
      .value("GRAY_ALPHA", Mode::kGrayAlpha)
      .value("UNCHANGED", Mode::kUnchanged);
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("NEAREST", Interpolation::kNearest)
      .value("BOX", Interpolation::kBox)
      .value("BILINEAR", Interpolation::kBilinear)
      .value("HAMMING", Interpolation::kHamming)
      .value("BICUBIC", Interpolation::kBicubic)
      .value("LANCZOS", Interpolation::kLanczos);
  nb::enum_<PaddingMode>(module, "PaddingMode")
      .value("CONSTANT", PaddingMode::kConstant)
      .value("EDGE", PaddingMode::kEdge)
      .value("REFLECT", PaddingMode::kReflect)
      .value("SYMMETRIC", PaddingMode::kSymmetric);
  nb::enum_<vision::AutoAugmentPolicy>(module, "AutoAugmentPolicy")
      .value("IMAGENET", vision::AutoAugmentPolicy::kImageNet)
      .value("CIFAR10", vision::AutoAugmentPolicy::kCifar10)
      .value("SVHN", vision::AutoAugmentPolicy::kSvhn);
  nb::enum_<vision::BoxFormat>(module, "BoxFormat")
      .value("XYXY", vision::BoxFormat::kXyxy)
      .value("XYWH", vision::BoxFormat::kXywh)
      .value("CXCYWH", vision::BoxFormat::kCxcywh);
  nb::class_<Fill>(module, "Fill").def(nb::init<std::vector<int>, int>());
}

void bind_geometry(nb::module_& module) {
  module.def("vision_call", call, nb::arg("transform"), nb::arg("image").none());
  module.def(
      "vision_decode",
      [](Mode mode, bool orient, std::int64_t pixels, std::optional<std::int64_t> cache) {
        return vision::decode({mode, orient, pixels, cache.value_or(vision::kSeekCacheFromBudget)});
      },
      nb::arg("mode"), nb::arg("orient"), nb::arg("max_pixels"),
      nb::arg("seek_cache_bytes").none());
  module.def(
      "vision_resize",
      [](const std::vector<int>& sides, std::optional<int> max_size, Interpolation interpolation,
         bool antialias) {
        const vision::ResizeOptions options{interpolation, max_size, antialias};
        if (sides.size() == 2) return vision::resize(sides[0], sides[1], options);
        return vision::resize(sides.empty() ? std::nullopt : std::optional(sides[0]), options);
      },
      nb::arg("sides"), nb::arg("max_size").none(), nb::arg("interpolation"), nb::arg("antialias"));
  module.def("vision_center_crop",
             [](int height, int width) { return vision::center_crop({height, width}); });
  module.def("vision_random_crop", [](int height, int width, const std::vector<int>& padding,
                                      bool pad_if_needed, const Fill& fill, PaddingMode mode) {
    return vision::random_crop({height, width},
                               {padding, pad_if_needed, fill.image, mode, fill.mask});
  });
  module.def("vision_random_resized_crop", [](int height, int width, Range scale, Range ratio,
                                              Interpolation interpolation, bool antialias) {
    return vision::random_resized_crop({height, width}, {scale, ratio, interpolation, antialias});
  });
  module.def("vision_random_horizontal_flip", vision::random_horizontal_flip);
  module.def("vision_random_vertical_flip", vision::random_vertical_flip);
  module.def("vision_pad", [](const std::vector<int>& padding, const Fill& fill, PaddingMode mode) {
    return vision::pad(padding, {fill, mode});
  });
  module.def("vision_scale_jitter",
             [](int height, int width, Range scale, Interpolation interpolation, bool antialias) {
               return vision::scale_jitter({height, width}, {scale, interpolation, antialias});
             });
  module.def("vision_random_rotation", [](Range degrees, Interpolation interpolation, bool expand,
                                          std::optional<Point> center, const Fill& fill) {
    return vision::random_rotation(degrees, {interpolation, expand, center, fill});
  });
  module.def("vision_random_affine",
             [](Range degrees, Range translate, Range scale, Range shear_x, Range shear_y,
                Interpolation interpolation, const Fill& fill, std::optional<Point> center) {
               return vision::random_affine(
                   degrees, {translate, scale, shear_x, shear_y, interpolation, fill, center});
             });
  module.def("vision_random_iou_crop",
             [](Range scale, Range ratio, const std::vector<double>& overlaps, int trials) {
               return vision::random_iou_crop({scale, ratio, overlaps, trials});
             });
}

void bind_appearance(nb::module_& module) {
  module.def("vision_color_jitter",
             [](Range brightness, Range contrast, Range saturation, Range hue) {
               return vision::color_jitter({brightness, contrast, saturation, hue});
             });
  module.def("vision_grayscale", vision::grayscale);
  module.def("vision_random_grayscale", vision::random_grayscale);
  module.def("vision_random_solarize", vision::random_solarize);
  module.def("vision_gaussian_blur", [](int width, int height, Range sigma) {
    return vision::gaussian_blur({height, width}, sigma);
  });
  module.def("vision_rand_augment",
             [](int count, int magnitude, int bins, Interpolation interpolation, const Fill& fill) {
               return vision::rand_augment(count, magnitude, bins, {interpolation, fill});
             });
  module.def("vision_trivial_augment_wide",
             [](int bins, Interpolation interpolation, const Fill& fill) {
               return vision::trivial_augment_wide(bins, {interpolation, fill});
             });
  module.def("vision_auto_augment",
             [](vision::AutoAugmentPolicy policy, Interpolation interpolation, const Fill& fill) {
               return vision::auto_augment(policy, {interpolation, fill});
             });
  module.def("vision_normalize", [](const std::vector<double>& mean, const std::vector<double>& std,
                                    const std::string& dtype, bool channels_last) {
    // An unknown name is refused as any other type is that is no float.
    return vision::normalize(mean, std, {dtype_named(dtype).value_or(DType::kBool), channels_last});
  });
  module.def("vision_random_erasing",
             [](double p, Range scale, Range ratio, const std::vector<double>& value) {
               return vision::random_erasing({p, scale, ratio, value});
             });
}

void bind_combinations(nb::module_& module) {
  module.def("vision_compose", vision::compose);
  module.def("vision_random_apply", vision::random_apply);
  module.def("vision_random_choice", vision::random_choice);
  module.def("vision_views", vision::views);
  module.def("vision_joint", [](const Callable& transform, const Value& image, const Value& masks,
                                const Value& boxes, const Value& labels, vision::BoxFormat format) {
    return vision::joint(transform, {image, masks.as_list(), boxes, labels.as_list(), format});
  });
  module.def("vision_mix_up",
             [](int classes, double alpha, const Value& image, const Value& label) {
               return vision::mix_up(classes, {alpha, image, label});
             });
  module.def("vision_cut_mix",
             [](int classes, double alpha, const Value& image, const Value& label) {
               return vision::cut_mix(classes, {alpha, image, label});
             });
}

const Binding enums(bind_enums, Binding::Phase::kClasses);
const Binding geometry(bind_geometry);
const Binding appearance(bind_appearance);
const Binding combinations(bind_combinations);

}  // namespace
}  // namespace feedline::python
