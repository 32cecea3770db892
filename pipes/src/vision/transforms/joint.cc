#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/inputs.h"
#include "vision/masks.h"
#include "vision/transform.h"
#include "vision/transforms/box_fields.h"
#include "vision/transforms/fields.h"

namespace feedline::vision {
namespace {

std::string field_name(const Value& key) { return "Joint's field " + to_string(key); }

Function::Traits joint_traits(const Transform& transform, const Value& image) {
  Function::Traits traits = transform.traits();
  traits.name = "Joint(" + traits.name + ")";
  for (Output& output : traits.outputs) output.column = image;
  return traits;
}

class Joint final : public Function {
 public:
  Joint(std::shared_ptr<const Transform> transform, JointOptions options)
      : Function(joint_traits(*transform, options.image)),
        transform_(std::move(transform)),
        options_(std::move(options)) {}

  Value apply(Value input, Call& call) const override {
    Fields sample(std::move(input));
    std::optional<BoxField> boxes;
    Transform::Request request{.column = options_.image};
    if (!options_.boxes.is_none()) {
      boxes.emplace(sample.get(options_.boxes), options_.box_format, field_name(options_.boxes));
      request.boxes = boxes->boxes();
    }
    auto [image, edits] = transform_->run(sample.get(options_.image), call, std::move(request));
    sample.set(options_.image, std::move(image));

    const std::size_t count = boxes ? boxes->boxes().size() : 0;
    for (const Value& key : options_.masks) {
      sample.set(key, follow(sample.get(key), edits, count, field_name(key)));
    }
    if (boxes) sample.set(options_.boxes, boxes->holding(*edits.boxes(), edits.size()));
    for (const Value& key : options_.labels) {
      sample.set(key, of_kept_boxes(sample.get(key), *edits.boxes(), count, field_name(key)));
    }
    return std::move(sample).finish();
  }

 private:
  /// One mask or a list of them, after `edits`. Where there is one for each of the `count` boxes,
  /// they are the masks of those objects, and go with them.
  static Value follow(const Value& field, Edits& edits, std::size_t count,
                      const std::string& name) {
    const auto surviving = [&](const Value& masks, std::size_t found) {
      return count > 0 && found == count ? of_kept_boxes(masks, *edits.boxes(), count, name)
                                         : masks;
    };
    if (field.is_sequence()) {
      List masks = surviving(field, field.as_list().size()).as_list();
      for (Value& mask : masks) mask = follow(mask, edits, 0, name);
      return masks;
    }
    Tensor classes = classes_of(field, name);
    if (const Size size = edits.original_size(); size_of(classes) != size) {
      throw DataError(fmt::format("{} has {} x {} pixels, but the image has {} x {}", name,
                                  size_of(classes).width, size_of(classes).height, size.width,
                                  size.height));
    }
    if (classes.ndim() == 3 && !is_encoded(field)) {
      classes = surviving(classes, classes.shape()[0]).as_tensor();
    }
    return in_type_of(field, edited_mask(classes, edits), edits.size());
  }

  std::shared_ptr<const Transform> transform_;
  JointOptions options_;
};

}  // namespace

FunctionPtr joint(const Callable& transform, const JointOptions& options) {
  constexpr const char* kName = "Joint";
  auto native = std::dynamic_pointer_cast<const Transform>(transform.get());
  require(native != nullptr, kName,
          "it can follow only Feedline's own transforms of one image, since it must know how they "
          "move the pixels. Map any other function over the image before or after Joint");
  require(options.labels.empty() || !options.boxes.is_none(), kName,
          "labels are those of boxes, so name the boxes too");
  List keys = options.masks;
  keys.insert(keys.end(), options.labels.begin(), options.labels.end());
  keys.push_back(options.image);
  if (!options.boxes.is_none()) keys.push_back(options.boxes);
  for (const Value& key : keys) {
    require(is_key(key), kName, "a field must be a key or an index, but got " + to_string(key));
    require(std::ranges::count(keys, key) == 1, kName,
            "the field " + to_string(key) + " is named twice");
  }
  return std::make_shared<Joint>(std::move(native), options);
}

}  // namespace feedline::vision
