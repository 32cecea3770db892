#pragma once

#include <string>

#include "feedline/core/value.h"
#include "vision/edits.h"

namespace feedline::vision {

/// A sample's field of boxes: a tensor of shape (N, 4), or N lists of four numbers.
class BoxField {
 public:
  /// Another library's boxes have the format that they say. Throws TypeError or DataError, which
  /// start with `name`.
  BoxField(Value field, BoxFormat format, const std::string& name);

  const Boxes& boxes() const { return boxes_; }

  /// `boxes` in the field's format. They are float32, unless the field was float64.
  Value holding(const Boxes& boxes, Size canvas) const;

 private:
  Value field_;
  BoxFormat format_;
  DType dtype_ = DType::kFloat32;
  Boxes boxes_;
};

/// The rows or items of `field` that belong to `kept`. It must have one for each of `count` boxes.
Value of_kept_boxes(const Value& field, const Boxes& kept, std::size_t count,
                    const std::string& name);

}  // namespace feedline::vision
