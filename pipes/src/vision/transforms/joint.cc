#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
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

/// The fields of a dict or a sequence, with their keys.
std::vector<std::pair<Value, Value>> fields_in(const Value& value) {
  std::vector<std::pair<Value, Value>> fields;
  if (value.is(Value::Kind::kDict)) {
    for (const auto& [key, field] : value.as_dict()) fields.emplace_back(key, field);
  } else if (value.is_sequence()) {
    for (const Value& field : value.as_list()) fields.emplace_back(fields.size(), field);
  }
  return fields;
}

/// Whether another library's type says that `value`, or something in it, is a mask or boxes.
bool holds_annotations(const Value& value) {
  const Role role = role_of(value);
  return role == Role::kMask || role == Role::kBoxes ||
         std::ranges::any_of(fields_in(value),
                             [](const auto& field) { return holds_annotations(field.second); });
}

/// Whether the boxes seem to be in shares of the image, as YOLO's are. Those may reach a little
/// past its edge.
bool are_shares(const Boxes& boxes) {
  const auto is_within = [](const Box& box) { return std::max(box.right, box.bottom) < 1.5; };
  const auto is_partial = [](const Box& box) {
    const double side = std::min(box.right - box.left, box.bottom - box.top);
    return side > 0 && side < 1;
  };
  return std::ranges::all_of(boxes, is_within) && std::ranges::any_of(boxes, is_partial);
}

/// A single plane is also how a file's map of classes is decoded. An object's holds only 0 and 1.
bool may_be_of_objects(const Tensor& planes) {
  if (planes.shape()[0] != 1) return true;
  const auto is_bit = [](double x) { return x == 0 || x == 1; };
  return std::ranges::all_of(numbers_in(planes), is_bit);
}

void require_size_of_image(Size own, Size image, const std::string& name, const char* verb) {
  if (own == image) return;
  throw DataError(fmt::format("{} {} {} x {} pixels, but the image has {} x {}", name, verb,
                              own.width, own.height, image.width, image.height));
}

/// 0 for an image.
std::int64_t frames_in(const Value& image) {
  const Value pixels = unpacked(image);
  const bool is_clip = pixels.is(Value::Kind::kTensor) && pixels.as_tensor().ndim() == 4;
  return is_clip ? pixels.as_tensor().shape()[0] : 0;
}

Tensor with_first_axes_swapped(const Tensor& tensor) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  std::swap(shape[0], shape[1]);
  std::swap(strides[0], strides[1]);
  return {tensor.storage(), tensor.dtype(), std::move(shape), std::move(strides)};
}

/// Moves one field of masks. Where there is one for each box, they are the masks of those objects,
/// and go with them.
struct MaskMover {
  Edits& edits;
  std::string name;
  std::size_t boxes;    ///< before the edits
  std::int64_t frames;  ///< 0 for an image

  Value moved(const Value& field) const {
    if (field.is_sequence()) return moved_list(field);
    if (frames > 0 && !is_encoded(field)) {
      const Value plain = unpacked(field);
      if (frames_in(plain) > 0) {
        return in_type_of(field, moved_frames(plain.as_tensor()), edits.size());
      }
    }
    Tensor classes = classes_of(field, name);
    require_size_of_image(size_of(classes), edits.original_size(), name, "has");
    if (classes.ndim() == 3 && loses_some(classes.shape()[0]) && !is_encoded(field) &&
        may_be_of_objects(classes)) {
      classes = surviving(classes).as_tensor();
    }
    return in_type_of(field, edited_mask(classes, edits), edits.size());
  }

 private:
  bool loses_some(std::int64_t masks) const {
    return boxes > 0 && std::cmp_equal(masks, boxes) && edits.boxes()->size() < boxes;
  }

  Value surviving(const Value& masks) const {
    if (std::cmp_equal(frames, boxes)) {
      throw DataError(fmt::format(
          "{0} has {1} masks for a clip with {1} frames and {1} boxes, so Joint cannot tell "
          "whether an emptied box takes one with it. Give the shape (T, 1, H, W) for a mask of "
          "each frame, "
          "or (1, N, H, W) or (T, N, H, W) for those of N objects",
          name, boxes));
    }
    return of_kept_boxes(masks, *edits.boxes(), boxes, name);
  }

  List moved_list(const Value& field) const {
    const std::int64_t count = std::ssize(field.as_list());
    List masks = (loses_some(count) ? surviving(field) : field).as_list();
    // A frame's item is what an image's field is.
    const MaskMover item{edits, name, count == frames ? boxes : 0, 0};
    for (Value& mask : masks) mask = item.moved(mask);
    return masks;
  }

  /// `masks` has the shape (T, N, H, W).
  Tensor moved_frames(const Tensor& masks) const {
    if (masks.shape()[0] != frames && masks.shape()[0] != 1) {
      throw DataError(
          fmt::format("{} has the shape {}, but a clip of {} frames needs ({}, N, H, W)", name,
                      to_string(masks.shape()), frames, frames));
    }
    Tensor all = masks.contiguous();
    if (const Tensor objects = with_first_axes_swapped(all);
        loses_some(objects.shape()[0]) && may_be_of_objects(objects)) {
      const Value kept = of_kept_boxes(objects, *edits.boxes(), boxes, name);
      all = with_first_axes_swapped(kept.as_tensor()).contiguous();
    }
    const Shape& shape = all.shape();
    const Tensor planes = classes_of(
        Tensor(all.storage(), all.dtype(), {shape[0] * shape[1], shape[2], shape[3]}), name);
    require_size_of_image(size_of(planes), edits.original_size(), name, "has");
    return {edited_mask(planes, edits).storage(),
            all.dtype(),
            {shape[0], shape[1], edits.size().height, edits.size().width}};
  }
};

class Joint final : public Function {
 public:
  Joint(std::shared_ptr<const Transform> transform, JointOptions options)
      : Function(joint_traits(*transform, options.image)),
        transform_(std::move(transform)),
        options_(std::move(options)) {}

  Value apply(Value input, Call& call) const override {
    Fields sample(std::move(input));
    if (!checked_fields_.exchange(true)) warn_of_unnamed(sample.all());
    std::optional<BoxField> boxes;
    Transform::Request request{.column = options_.image};
    if (!options_.boxes.is_none()) {
      boxes.emplace(sample.get(options_.boxes), options_.box_format, field_name(options_.boxes));
      request.boxes = boxes->boxes();
      if (are_shares(boxes->boxes()) && !warned_of_shares_.exchange(true)) {
        warn(field_name(options_.boxes) +
             " has boxes that all lie in the first pixel. Joint takes boxes in pixels, so multiply "
             "shares of the image by its width and height first.");
      }
    }
    auto [image, edits] = transform_->run(sample.get(options_.image), call, std::move(request));
    const std::int64_t frames = frames_in(image);
    sample.set(options_.image, std::move(image));

    const std::size_t count = boxes ? boxes->boxes().size() : 0;
    for (const Value& key : options_.masks) {
      sample.set(key, MaskMover{edits, field_name(key), count, frames}.moved(sample.get(key)));
    }
    if (boxes) {
      if (const Value field = sample.get(options_.boxes); role_of(field) == Role::kBoxes) {
        require_size_of_image(canvas_of(field), edits.original_size(), field_name(options_.boxes),
                              "has a canvas_size of");
      }
      sample.set(options_.boxes, boxes->holding(*edits.boxes(), edits.size()));
    }
    for (const Value& key : options_.labels) {
      sample.set(key, of_kept_boxes(sample.get(key), *edits.boxes(), count, field_name(key)));
    }
    return std::move(sample).finish();
  }

 private:
  void warn_of_unnamed(const Value& sample) const {
    if (!transform_->whole().moves) return;
    const auto fields = fields_in(sample);
    List named = options_.masks;
    named.insert(named.end(), {options_.image, options_.boxes});
    for (Value& key : named) {
      const bool from_end = sample.is_sequence() && key.is(Value::Kind::kInt) && key.as_int() < 0;
      if (from_end) key = key.as_int() + std::ssize(fields);
    }
    for (const auto& [key, field] : fields) {
      if (std::ranges::count(named, key) > 0 || !holds_annotations(field)) continue;
      return warn(fmt::format(
          "the sample's field {} holds a Mask or BoundingBoxes, which Joint leaves where they are "
          "while it moves the image. Give each a field of the sample, and name that in Joint's "
          "masks or boxes.",
          to_string(key)));
    }
  }

  std::shared_ptr<const Transform> transform_;
  JointOptions options_;
  mutable std::atomic<bool> checked_fields_{false};  ///< only the first sample is searched
  mutable std::atomic<bool> warned_of_shares_{false};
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
