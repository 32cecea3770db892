#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "feedline/core/tensor.h"
#include "feedline/io/options.h"

namespace feedline::io {

class SeekCache;

struct ImageOptions {
  ImageMode mode = ImageMode::kRgb;
  /// Turns and mirrors the image as its EXIF data says.
  bool apply_exif_orientation = false;
  /// A larger image is refused before any of it is decoded.
  std::int64_t max_pixels = kDefaultMaxPixels;
  std::shared_ptr<SeekCache> seek_cache{};
};

/// A rectangle of pixels.
struct Region {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;
};

/// Throws DataError if an image of this size has more than `options.max_pixels`.
void check_image_size(std::int64_t width, std::int64_t height, const ImageOptions& options);

/// Decodes the formats that this library has no codec for: "BMP", "TIFF", "GIF", "PPM" and "AVIF".
/// It calls `check_image_size` first, and returns upright pixels of shape (H, W, C), with up to
/// four channels. They are uint8, except under `kUnchanged`. It runs on any thread, and throws
/// DataError.
using ForeignDecoder = Tensor (*)(std::string_view bytes, std::string_view format,
                                  const ImageOptions& options);

/// For the whole process. A language binding lends its own image library this way.
void set_foreign_decoder(ForeignDecoder decoder) noexcept;

class ImageCodec;

/// An image file, recognised by its bytes. For one thread at a time.
class EncodedImage {
 public:
  /// Reads the header. The arguments must outlive this object. Throws DataError.
  EncodedImage(std::string_view bytes, const ImageOptions& options);
  ~EncodedImage();
  EncodedImage(const EncodedImage&) = delete;
  EncodedImage& operator=(const EncodedImage&) = delete;

  /// The shape of the decoded image, once it is oriented.
  int channels() const noexcept { return channels_; }
  int height() const noexcept { return height_; }
  int width() const noexcept { return width_; }

  /// uint8, unless the mode is `kUnchanged` and the file has more bits.
  DType dtype() const noexcept { return dtype_; }

  /// Writes `region`, which must be inside the image and not empty, to `out` in the order
  /// (channel, row, column). The pixels are those of a full decode, and so is the DataError for a
  /// file that is cut or damaged anywhere. An image that is not uint8 is a DataError too.
  void decode(const Region& region, std::uint8_t* out);

  /// Writes the whole image to `out`, which is contiguous and has its type and shape. Call only one
  /// of the two, and only once.
  void decode_all(Tensor& out);

 private:
  std::unique_ptr<ImageCodec> codec_;
  DType dtype_ = DType::kUInt8;
  int orientation_ = 1;
  int stored_channels_ = 0;
  int channels_ = 0;
  int height_ = 0;
  int width_ = 0;
};

}  // namespace feedline::io
