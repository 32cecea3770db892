#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "feedline/io/internal/image.h"

namespace feedline::io {

/// One file in one format, as it is stored. Every method throws DataError for a bad file.
class ImageCodec {
 public:
  struct Header {
    int channels = 0;  ///< grey, grey and alpha, RGB, or RGB and alpha
    int height = 0;
    int width = 0;
    DType dtype = DType::kUInt8;
  };

  /// Takes the next row of a region, with each pixel's channels side by side.
  using RowSink = std::function<void(const std::uint8_t* pixels)>;

  ImageCodec() = default;
  ImageCodec(const ImageCodec&) = delete;
  ImageCodec& operator=(const ImageCodec&) = delete;
  virtual ~ImageCodec() = default;

  /// Called first, and once. Its cost does not depend on the number of pixels.
  virtual Header read_header() = 0;

  /// The EXIF block, which may be empty.
  virtual std::string_view exif() const = 0;

  /// Gives `sink` the rows of `region` from the top, and checks the other pixels. Called once.
  virtual void read_rows(const Region& region, const RowSink& sink) = 0;

  /// Instead of `read_rows`, writes `region` to `out` as planes of red, green and blue. Does
  /// nothing and returns false unless the codec has a quick way to that.
  virtual bool read_planes(const Region& /*region*/, std::uint8_t* /*out*/) { return false; }
};

/// `bytes` must outlive the codec.
std::unique_ptr<ImageCodec> webp_codec(std::string_view bytes);

/// With `unchanged`, it gives a palette's indexes and all 16 bits.
std::unique_ptr<ImageCodec> png_codec(std::string_view bytes, bool unchanged);

/// Null unless `bytes` have a format of the ForeignDecoder's. It decodes them at once.
std::unique_ptr<ImageCodec> foreign_codec(std::string_view bytes, const ImageOptions& options);

/// Without `fast_huffman`, libjpeg-turbo does all the work. `cache` may be null.
std::unique_ptr<ImageCodec> jpeg_codec(std::string_view bytes, bool fast_huffman,
                                       SeekCache* cache = nullptr);

}  // namespace feedline::io
