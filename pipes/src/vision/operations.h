#pragma once

#include <variant>
#include <vector>

#include "feedline/io/internal/image.h"
#include "feedline/pipes/vision.h"
#include "vision/resample.h"
#include "vision/taps.h"

/// What transforms do to one image, as plain data with every random choice made. An image, a mask,
/// boxes or each frame of a clip can interpret the same operations.
namespace feedline::vision {

/// The longest side that a transform may give an image. Sums of a few such sides fit an int.
inline constexpr int kLongestSide = 1 << 28;

/// The region lies inside the image.
struct Crop : io::Region {};

struct Resize {
  Size size;
  Filter filter{};
};

/// Swaps left and right.
struct Mirror {};

struct Pad {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
  PaddingMode mode = PaddingMode::kConstant;
  std::vector<int> fill{0};  ///< one for all channels, or one for each
};

/// Turns bytes into float32. The other operations need bytes.
struct Normalize {
  std::vector<Affine> affines;  ///< one for all channels, or one for each
};

using Operation = std::variant<Crop, Resize, Mirror, Pad, Normalize>;

inline Size size_after(const Operation& operation, Size size) {
  if (const auto* crop = std::get_if<Crop>(&operation)) return {crop->height, crop->width};
  if (const auto* resize = std::get_if<Resize>(&operation)) return resize->size;
  if (const auto* pad = std::get_if<Pad>(&operation)) {
    return {pad->top + size.height + pad->bottom, pad->left + size.width + pad->right};
  }
  return size;
}

/// The operations drawn for an image so far, and the size that they give it.
class Edits {
 public:
  explicit Edits(Size size) : size_(size) {}

  Size size() const { return size_; }
  const std::vector<Operation>& operations() const { return operations_; }

  void add(Operation operation) {
    size_ = size_after(operation, size_);
    operations_.push_back(std::move(operation));
  }

 private:
  Size size_;
  std::vector<Operation> operations_;
};

}  // namespace feedline::vision
