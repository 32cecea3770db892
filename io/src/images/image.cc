#include "feedline/io/internal/image.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/scratch.h"
#include "formats/bytes.h"
#include "images/channels.h"
#include "images/codec.h"
#include "images/exif.h"
#include "images/huffman/hook.h"

namespace feedline::io {
namespace {

/// What a file that no codec takes seems to be.
std::string_view describe(std::string_view bytes) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kSignatures{{
      {"<", "HTML or XML text"},
      {"version https://git-lfs", "a Git LFS pointer"},
      {"\x1f\x8b", "gzip data"},
  }};
  if (bytes.empty()) return "an empty file";
  for (const auto& [signature, name] : kSignatures) {
    if (bytes.starts_with(signature)) return name;
  }
  return "data of an unknown format";
}

std::unique_ptr<ImageCodec> codec_for(std::string_view bytes, const ImageOptions& options) {
  SeekCache* cache = options.seek_cache.get();
  if (bytes.starts_with("\xff\xd8")) return jpeg_codec(bytes, huffman::enabled(), cache);
  if (bytes.starts_with("\x89PNG")) return png_codec(bytes, options.mode == ImageMode::kUnchanged);
  if (bytes.starts_with("RIFF") && has_mark(bytes, 8, "WEBP")) return webp_codec(bytes);
  if (auto codec = foreign_codec(bytes, options)) return codec;
  throw DataError(
      fmt::format("expected a JPEG, PNG, WebP, AVIF, BMP, GIF, PPM or TIFF image, but found {}",
                  describe(bytes)));
}

/// Decodes an image whose elements have the size of T.
template <class T>
void decode_deep(ImageCodec& codec, const Turn& turn, Tensor& out) {
  const Shape& shape = out.shape();
  const auto height = static_cast<int>(shape[1]);
  const auto width = static_cast<int>(shape[2]);
  const Region stored = turn.stored({0, 0, height, width}, height, width);
  const std::int64_t plane_size = shape[1] * shape[2];
  const Scratch planes(out.nbytes());
  T* next = planes.as<T>();
  codec.read_rows(stored, [&](const std::uint8_t* pixels) {
    for (int x = 0; x < stored.width; ++x, ++next) {
      for (std::int64_t c = 0; c < shape[0]; ++c, pixels += sizeof(T)) {
        std::memcpy(next + c * plane_size, pixels, sizeof(T));
      }
    }
  });
  for (std::int64_t at = 0; at < shape[0] * plane_size; at += plane_size) {
    turn.make_upright(planes.as<T>() + at, stored.height, stored.width,
                      reinterpret_cast<T*>(out.storage().data()) + at);
  }
}

}  // namespace

void check_image_size(std::int64_t width, std::int64_t height, const ImageOptions& options) {
  if (height <= 0 || width <= options.max_pixels / height) return;
  throw DataError(
      fmt::format("the image has {} x {} pixels, over the limit of {}. Raise max_pixels in "
                  "Decode to allow it",
                  width, height, options.max_pixels));
}

EncodedImage::EncodedImage(std::string_view bytes, const ImageOptions& options)
    : codec_(codec_for(bytes, options)) {
  const ImageCodec::Header header = codec_->read_header();
  check_image_size(header.width, header.height, options);
  dtype_ = header.dtype;
  stored_channels_ = header.channels;
  channels_ =
      options.mode == ImageMode::kUnchanged ? header.channels : static_cast<int>(options.mode);
  height_ = header.height;
  width_ = header.width;
  if (options.apply_exif_orientation) orientation_ = exif_orientation(codec_->exif());
  if (Turn(orientation_).transposes) std::swap(height_, width_);
}

EncodedImage::~EncodedImage() = default;

void EncodedImage::decode(const Region& region, std::uint8_t* out) {
  if (dtype_ != DType::kUInt8) {
    throw DataError(fmt::format(
        "the image is {}, and the transforms take uint8 or uint16. Decode it with another mode "
        "than UNCHANGED, or make it one of Joint's masks",
        name_of(dtype_)));
  }
  const Turn turn(orientation_);
  const Region stored = turn.stored(region, height_, width_);
  const auto width = static_cast<std::size_t>(stored.width);
  const std::size_t plane_size = width * stored.height;
  const auto read_planes = [&](std::uint8_t* row) {
    if (channels_ == 3 && codec_->read_planes(stored, row)) return;
    codec_->read_rows(stored, [&](const std::uint8_t* pixels) {
      split_channels(pixels, stored_channels_, width, row, channels_, plane_size);
      row += width;
    });
  };
  if (orientation_ == 1) return read_planes(out);

  const Scratch planes(plane_size * channels_);
  read_planes(planes.as<std::uint8_t>());
  for (std::size_t at = 0; at < plane_size * channels_; at += plane_size) {
    turn.make_upright(planes.as<std::uint8_t>() + at, stored.height, stored.width, out + at);
  }
}

void EncodedImage::decode_all(Tensor& out) {
  if (dtype_ == DType::kUInt8) return decode({0, 0, height_, width_}, out.data<std::uint8_t>());
  if (item_size(dtype_) == 2) return decode_deep<std::uint16_t>(*codec_, Turn(orientation_), out);
  decode_deep<std::uint32_t>(*codec_, Turn(orientation_), out);
}

}  // namespace feedline::io
