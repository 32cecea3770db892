#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstring>
#include <new>
#include <string>

#include "feedline/core/errors.h"
#include "feedline/io/internal/scratch.h"
#include "images/codec.h"

namespace feedline::io {
namespace {

class PngCodec final : public ImageCodec {
 public:
  PngCodec(std::string_view bytes, bool unchanged)
      : bytes_(bytes), unread_(bytes), unchanged_(unchanged) {}
  ~PngCodec() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  Header read_header() override {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, ignore_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Text and colour profiles can be large, and do not bear on the pixels.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const int type = png_get_color_type(png_, info_);
    const bool color = (type & PNG_COLOR_MASK_COLOR) != 0;
    const bool alpha =
        (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    gives_indexes_ = unchanged_ && type == PNG_COLOR_TYPE_PALETTE;
    const bool deep = unchanged_ && png_get_bit_depth(png_, info_) == 16;
    header_ = {.channels = gives_indexes_ ? 1 : (color ? 3 : 1) + (alpha ? 1 : 0),
               .height = static_cast<int>(png_get_image_height(png_, info_)),
               .width = static_cast<int>(png_get_image_width(png_, info_)),
               .dtype = deep ? DType::kUInt16 : DType::kUInt8};
    return header_;
  }

  // The chunk may follow the pixels, where libpng would find it too late.
  std::string_view exif() const override {
    constexpr std::size_t kSignature = 8;
    constexpr std::size_t kFraming = 12;  // length, type and checksum
    for (std::size_t at = kSignature; at + kFraming <= bytes_.size();) {
      const std::size_t size = png_get_uint_32(reinterpret_cast<png_const_bytep>(&bytes_[at]));
      if (bytes_.substr(at + 4, 4) == "eXIf") return bytes_.substr(at + 8, size);
      at += size + kFraming;
    }
    return {};
  }

  void read_rows(const Region& region, const RowSink& sink) override {
    int passes = 1;
    guarded([&] {
      gives_indexes_ ? png_set_packing(png_) : png_set_expand(png_);
      if (header_.dtype == DType::kUInt8) {
        png_set_strip_16(png_);
      } else if (std::endian::native == std::endian::little) {
        png_set_swap(png_);
      }
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    // The passes of an interlaced image add to every row; any other needs one row at a time.
    const std::size_t row_size = png_get_rowbytes(png_, info_);
    const std::size_t row_step = passes > 1 ? row_size : 0;
    const Scratch rows(row_size + row_step * (header_.height - 1));
    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < header_.height; ++y) {
        std::uint8_t* row = rows.as<std::uint8_t>() + row_step * y;
        guarded([&] { png_read_row(png_, row, nullptr); });
        if (pass == passes && y >= region.top && y - region.top < region.height) {
          sink(row + item_size(header_.dtype) * header_.channels * region.left);
        }
      }
    }
    // With the last row, libpng has verified the pixels' checksums. No later chunk bears on them.
  }

 private:
  /// libpng reports an error by jumping out of `calls`, which must own nothing.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw DataError("the PNG is cut or damaged: " + problem_);
    calls();
  }

  static void fail(png_structp png, png_const_charp message) {
    static_cast<PngCodec*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static void read(png_structp png, png_bytep out, std::size_t size) {
    std::string_view& unread = static_cast<PngCodec*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "the file ends early");
    std::memcpy(out, unread.data(), size);
    unread.remove_prefix(size);
  }

  std::string_view bytes_;
  std::string_view unread_;
  bool unchanged_;
  bool gives_indexes_ = false;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  Header header_;
  std::string problem_;
};

}  // namespace

std::unique_ptr<ImageCodec> png_codec(std::string_view bytes, bool unchanged) {
  return std::make_unique<PngCodec>(bytes, unchanged);
}

}  // namespace feedline::io
