#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "feedline/core/tensor.h"
#include "feedline/io/internal/image.h"
#include "feedline/io/internal/scratch.h"
#include "vision/operations.h"

namespace feedline::vision {

/// Interprets operations on pixels. It puts work off for as long as that leaves the result the
/// same, so that pixels which are cropped away are never decoded or resized. It belongs to the
/// thread that made it.
class LazyImage {
 public:
  /// The arguments must outlive the image. Throws DataError.
  LazyImage(std::string_view bytes, const io::ImageOptions& options);

  /// `pixels` must be uint8, of shape (C, H, W) and not empty. It may have any strides.
  explicit LazyImage(const Tensor& pixels);

  int height() const { return rows_.count; }
  int width() const { return columns_.count; }
  TensorSpec spec() const;

  /// Throws DataError if the operation does not fit the image's channels.
  void apply(const Operation& operation);

  /// Computes the image, after which it is spent. `out` must be contiguous and have `spec()`.
  void render(Tensor& out);

 private:
  void interpret(const Crop& crop);
  void interpret(const Resize& resize);
  void interpret(Mirror /*mirror*/) { mirrored_ = !mirrored_; }
  void interpret(const Pad& pad);
  void interpret(const Normalize& normalize);

  void render_bytes(std::uint8_t* out);

  /// Copies a region of the source.
  void read(const io::Region& region, std::uint8_t* out);

  /// Runs the first pass, and returns its planes: `rows.span` rows of `width()` each.
  io::Scratch read_across(const Taps& rows);

  io::Scratch rendered();

  /// Makes `planes` the source, with no change pending.
  void start_from(io::Scratch planes, Size size);

  // The source is one of these.
  std::optional<io::EncodedImage> encoded_;
  std::optional<Tensor> pixels_;

  io::Scratch own_pixels_;  ///< what `pixels_` views, after `start_from`
  int channels_;
  Axis rows_;
  Axis columns_;
  Filter filter_;
  bool mirrored_ = false;        ///< applies after the axes
  std::vector<Affine> affines_;  ///< apply last, if there are any
};

}  // namespace feedline::vision
