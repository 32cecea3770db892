// The formats that a language binding's own image library decodes.

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <cctype>
#include <utility>

#include "feedline/core/errors.h"
#include "images/codec.h"

namespace feedline::io {
namespace {

std::atomic<ForeignDecoder> foreign_decoder{nullptr};

/// Empty for any other format.
std::string_view foreign_format_of(std::string_view bytes) {
  using namespace std::string_view_literals;
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kStarts{{
      {"BM", "BMP"},
      {"GIF8", "GIF"},
      {"II*\0"sv, "TIFF"},
      {"MM\0*"sv, "TIFF"},
      {"II+\0"sv, "TIFF"},
      {"MM\0+"sv, "TIFF"},
  }};
  for (const auto& [start, format] : kStarts) {
    if (bytes.starts_with(start)) return format;
  }
  if (bytes.size() < 8) return {};
  const bool is_netpbm = bytes[0] == 'P' && "123456f"sv.find(bytes[1]) != bytes.npos;
  if (is_netpbm && std::isspace(static_cast<unsigned char>(bytes[2])) != 0) return "PPM";
  // The first box lists the brands, and its size fits the last of its four bytes.
  const std::string_view box = bytes.substr(0, static_cast<unsigned char>(bytes[3]));
  const bool has_brand = box.find("avif") != box.npos || box.find("avis") != box.npos;
  return bytes.substr(4, 4) == "ftyp" && has_brand ? "AVIF" : "";
}

class DecodedPixels final : public ImageCodec {
 public:
  explicit DecodedPixels(const Tensor& pixels) : pixels_(pixels.contiguous()) {}

  Header read_header() override {
    const auto side = [&](std::size_t axis) { return static_cast<int>(pixels_.shape().at(axis)); };
    return {.channels = side(2), .height = side(0), .width = side(1), .dtype = pixels_.dtype()};
  }

  std::string_view exif() const override { return {}; }

  void read_rows(const Region& region, const RowSink& sink) override {
    const Shape& shape = pixels_.shape();
    const std::size_t pixel_size = item_size(pixels_.dtype()) * shape[2];
    const auto* first = reinterpret_cast<const std::uint8_t*>(pixels_.storage().data());
    for (int y = region.top; y < region.top + region.height; ++y) {
      sink(first + pixel_size * (shape[1] * y + region.left));
    }
  }

 private:
  Tensor pixels_;
};

}  // namespace

void set_foreign_decoder(ForeignDecoder decoder) noexcept { foreign_decoder = decoder; }

std::unique_ptr<ImageCodec> foreign_codec(std::string_view bytes, const ImageOptions& options) {
  const std::string_view format = foreign_format_of(bytes);
  if (format.empty()) return nullptr;
  const ForeignDecoder decoder = foreign_decoder;
  if (decoder == nullptr) {
    throw DataError(
        fmt::format("Decode reads {} through Pillow, which needs Python. In C++, decode it in a "
                    "map of your own, or convert the images to PNG",
                    format));
  }
  return std::make_unique<DecodedPixels>(decoder(bytes, format, options));
}

}  // namespace feedline::io
