#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "feedline/core/tensor.h"
#include "feedline/io/internal/image.h"
#include "feedline/io/internal/scratch.h"
#include "feedline/io/internal/video.h"
#include "vision/colors.h"
#include "vision/kernels/resample.h"
#include "vision/operations.h"

namespace feedline::vision {

/// Interprets operations on pixels. It puts work off for as long as that leaves the result the
/// same, so that pixels which are cropped away are never decoded, resized or recoloured. It belongs
/// to the thread that made it.
class LazyImage {
 public:
  /// The arguments must outlive the image. Throws DataError.
  LazyImage(std::string_view bytes, const io::ImageOptions& options);

  /// `pixels` must be uint8 or uint16, of shape (C, H, W) and not empty. It may have any strides.
  explicit LazyImage(const Tensor& pixels);

  /// `frame` must outlive the image.
  explicit LazyImage(const io::VideoFrame& frame);

  int height() const { return rows_.count; }
  int width() const { return columns_.count; }
  Size size() const { return {height(), width()}; }

  /// The whole source if it is uint16, for which the methods below are of no use. Call it first.
  std::optional<Tensor> deep_pixels();

  /// The memory that the result needs. With `channels_last`, its shape is (H, W, C).
  TensorSpec spec() const;
  bool is_channels_last() const { return normalize_ && normalize_->options.channels_last; }

  /// Throws DataError if an operation does not fit the image's channels.
  void apply(std::span<const Operation> operations);

  /// Computes the image, after which it is spent. `memory` must be contiguous and have `spec()`.
  /// The result is a view of it, of shape (C, H, W).
  Tensor render(Tensor memory);

 private:
  void interpret(const Geometry& geometry);
  void interpret(const Crop& crop);
  void interpret(const Resize& resize);
  void interpret(Mirror mirror);
  void interpret(const Pad& pad);
  void interpret(const Warp& warp);
  void interpret(const Recolor& change) { colors_.add(change, channels_); }
  void interpret(Contrast contrast);
  void interpret(AutoContrast /*stretch*/) { stretch_levels(computed()); }
  void interpret(Equalize /*equalize*/) { equalize_levels(computed()); }
  void interpret(Sharpen sharpen);
  void interpret(const Blur& blur);
  void interpret(KeepGray gray);
  void interpret(const Erase& erase);
  void interpret(const Normalize& normalize);

  /// Crops first and pads what is left, if that gives the same. Otherwise it does nothing.
  bool crop_before_padding(const Operation& first, const Operation& second);

  bool resamples() const { return rows_.resized() || columns_.resized() || mirrored_ || flipped_; }

  /// Whether the source is this object's own memory, and no geometry is pending.
  bool is_in_place() const;

  void render_bytes(std::uint8_t* out);

  /// Copies a region of the source.
  void read(const io::Region& region, std::uint8_t* out);

  /// A region of the source where it lies, if its rows are contiguous and have slack after them.
  std::optional<Rows> rows_in_place(const io::Region& region) const;

  /// Runs the first pass, and returns its planes: `rows.span` rows of `width()` each.
  io::Scratch read_across(const Taps& rows);

  /// Does all pending work. The planes have slack, and may be changed in place.
  Planes computed();

  /// Calls `write(planes)` for new planes with slack, and makes them the source.
  template <class Write>
  void replace(int channels, Size size, const Write& write);

  // The source is one of these.
  std::optional<io::EncodedImage> encoded_;
  std::optional<Tensor> pixels_;
  const io::VideoFrame* frame_ = nullptr;

  io::Scratch own_pixels_;  ///< what `pixels_` views, after `replace`
  int channels_;

  // The pending work, in its order.
  Axis rows_;
  Axis columns_;
  Filter filter_;
  bool mirrored_ = false;
  bool flipped_ = false;  ///< upside down
  PendingColors colors_;
  std::optional<Normalize> normalize_;
  std::vector<Erase> erasures_;
};

}  // namespace feedline::vision
