#pragma once

#include <optional>
#include <string>

#include "feedline/core/object.h"
#include "feedline/io/internal/image.h"
#include "feedline/pipes/vision.h"

namespace feedline::vision {

/// A language binding's knowledge of other libraries' types for images, masks and boxes.
/// Thread-safe.
class ForeignImages {
 public:
  enum class Role : std::uint8_t {
    kUnknown,
    kPicture,  ///< an image that is no array, and knows its own colour model
    kImage,
    kMask,
    kBoxes,
    kFile,  ///< a file's bytes, in a type that is not Value's own
    kPath,  ///< a file's path, whose `bytes` are its text
  };

  virtual ~ForeignImages() = default;

  virtual Role role(const Object& object) const = 0;
  virtual BoxFormat box_format(const Object& boxes) const = 0;
  virtual Size canvas(const Object& boxes) const = 0;
  virtual Value bytes(const Object& file) const = 0;

  /// A picture as a tensor of shape (C, H, W). Without `options`, it keeps its channels, and a
  /// palette gives its colours.
  virtual Value pixels(const Object& picture, const io::ImageOptions* options) const = 0;

  /// `result` in the type of `original`, which is an image, a mask or boxes.
  virtual Value rewrap(const Object& original, const Value& result, Size canvas) const = 0;
};

/// Call it before any transform runs. `images` must live for good.
void set_foreign_images(const ForeignImages& images);

}  // namespace feedline::vision
