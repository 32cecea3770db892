#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "vision/operations.h"

namespace feedline::vision {

struct Box {
  double left;
  double top;
  double right;
  double bottom;
  std::size_t index;  ///< its place among the sample's boxes
};

using Boxes = std::vector<Box>;

/// The operations drawn for an image so far, and the size and the boxes that they give it.
class Edits {
 public:
  explicit Edits(Size size, std::optional<Boxes> boxes = {});

  Size original_size() const { return original_size_; }
  Size size() const { return size_; }
  const std::vector<Operation>& operations() const { return operations_; }

  /// Null unless the sample has a field of boxes. They lie inside the image, and none is empty.
  Boxes* boxes() { return boxes_ ? &*boxes_ : nullptr; }

  /// Throws DataError if a side would outgrow `kLongestSide`.
  void add(Operation operation);

 private:
  void clamp_boxes();

  Size original_size_;
  Size size_;
  std::vector<Operation> operations_;
  std::optional<Boxes> boxes_;
};

/// These throw DataError unless there is one value for all channels, or one for each.
void require_fits(const Fill& fill, std::int64_t channels);
void require_fits(const Normalize& normalize, std::int64_t channels);

/// The matrix that undoes `matrix`.
Matrix inverse(const Matrix& matrix);

/// The smallest box that holds the corners of `box` after `matrix`.
Box moved(const Box& box, const Matrix& matrix);

}  // namespace feedline::vision
