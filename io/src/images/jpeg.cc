#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <new>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/scratch.h"
#include "images/channels.h"
#include "images/codec.h"
#include "images/exif.h"
#include "images/huffman/decoder.h"
#include "images/huffman/hook.h"
#include "images/libjpeg.h"

namespace feedline::io {
namespace {

/// Each scan is a pass over the whole image, however few bytes it has. Encoders write about ten.
constexpr int kMaxScans = 256;

/// libjpeg-turbo writes an aligned row past the cache, and ours is read again at once.
constexpr std::size_t kMisalignment = 8;

/// The end of a file that was preallocated and never filled. Zeros would decode as pixels.
constexpr std::string_view kUnwritten("\0\0\0\0", 4);

/// Turns CMYK into RGB in place. As in Pillow, the inks are taken to be inverted, Adobe's way.
void cmyk_to_rgb(std::uint8_t* pixels, std::size_t count) {
  for (std::size_t x = 0; x < count; ++x) {
    const int white = pixels[4 * x + 3];
    for (std::size_t c = 0; c < 3; ++c) {
      pixels[3 * x + c] = static_cast<std::uint8_t>((pixels[4 * x + c] * white + 127) / 255);
    }
  }
}

class JpegCodec final : public ImageCodec {
 public:
  JpegCodec(std::string_view bytes, bool fast_huffman, SeekCache* cache)
      : bytes_(bytes), fast_huffman_(fast_huffman), cache_(cache) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = count_scans;
  }
  ~JpegCodec() override { jpeg_destroy_decompress(&jpeg_); }

  Header read_header() override {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    // An arithmetic decoder takes zeros for what is missing, and says nothing.
    may_end_unmarked_ = jpeg_.arith_code == 0 && !bytes_.ends_with(kUnwritten);
    if (jpeg_.data_precision != 8 || jpeg_.out_color_space == JCS_UNKNOWN) {
      throw DataError(fmt::format("a JPEG with {} channels of {} bits is not supported",
                                  jpeg_.num_components, jpeg_.data_precision));
    }
    return {.channels = jpeg_.out_color_space == JCS_GRAYSCALE ? 1 : 3,
            .height = static_cast<int>(jpeg_.image_height),
            .width = static_cast<int>(jpeg_.image_width)};
  }

  std::string_view exif() const override {
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifPrefix)) return data;
    }
    return {};
  }

  void read_rows(const Region& region, const RowSink& sink) override {
    const int first_column = start(region);
    const auto pixel_size = static_cast<std::size_t>(jpeg_.output_components);
    const Scratch scratch(kMisalignment + pixel_size * jpeg_.output_width);
    std::uint8_t* row = scratch.as<std::uint8_t>() + kMisalignment;
    std::uint8_t* wanted = row + pixel_size * (region.left - first_column);

    skip_to(region.top, row);
    for (int y = 0; y < region.height; ++y) {
      guarded([&] { jpeg_read_scanlines(&jpeg_, &row, 1); });
      if (jpeg_.out_color_space == JCS_CMYK) cmyk_to_rgb(wanted, region.width);
      sink(wanted);
    }
    if (!huffman_) check_rest(row);
  }

  bool read_planes(const Region& region, std::uint8_t* out) override {
    if (!fast_huffman_ || jpeg_.jpeg_color_space != JCS_YCbCr) return false;
    const int first_column = start(region);
    huffman::install(jpeg_, convert_colors);
    // Only the conversion of colours would write to the rows that libjpeg is given.
    std::array<JSAMPROW, MAX_SAMP_FACTOR * DCTSIZE> no_rows{};
    skip_to(region.top, nullptr);
    const auto width = static_cast<std::size_t>(region.width);
    planes_ = {out, region.left - first_column, width, width * region.height};
    guarded([&] {
      for (std::size_t left = region.height; left > 0;) {
        left -= jpeg_read_scanlines(&jpeg_, no_rows.data(), std::min(left, no_rows.size()));
      }
    });
    planes_ = {};
    if (!huffman_) check_rest(nullptr);
    return true;
  }

 private:
  /// Where the next row's colours go.
  struct Planes {
    std::uint8_t* row = nullptr;  ///< null while rows are passed over
    int left = 0;                 ///< how many of libjpeg's columns come before the region
    std::size_t width = 0;
    std::size_t size = 0;
  };

  /// Returns the first column of the rows that libjpeg will give.
  int start(const Region& region) {
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    if (ended_unmarked_ && !has_all_scans()) cut();
    const Region needed = with_margin(region);
    if (fast_huffman_) huffman_ = huffman::Decoder::open(jpeg_, bytes_, needed, cache_);
    if (huffman_) huffman::install(jpeg_, decompress_row);
    return crop_columns(needed);
  }

  /// Whether rows and columns can be left out. A progressive image is smoothed across blocks, and
  /// a lossless one, whose scan does not end at the last coefficient, has none.
  bool can_crop() const { return jpeg_.progressive_mode == 0 && jpeg_.Se == DCTSIZE2 - 1; }

  /// Whether the scans that were read give every channel, and every bit of its coefficients.
  bool has_all_scans() const {
    const auto is_final = [](int missing_bits) { return missing_bits == 0; };
    for (int c = 0; c < jpeg_.num_components; ++c) {
      // A channel gets its table from its first scan.
      if (jpeg_.comp_info[c].quant_table == nullptr) return false;
      if (jpeg_.progressive_mode != 0 && !std::ranges::all_of(jpeg_.coef_bits[c], is_final)) {
        return false;
      }
    }
    return true;
  }

  /// Subsampled chroma is interpolated from its neighbours, and only in rows that have three.
  Region with_margin(const Region& region) const {
    const int rows = jpeg_.max_v_samp_factor > 1 ? jpeg_.max_v_samp_factor : 0;
    const int columns = jpeg_.max_h_samp_factor > 1 ? 2 * jpeg_.max_h_samp_factor : 0;
    const int top = std::max(region.top - rows, 0);
    const int left = std::max(region.left - columns, 0);
    return {
        top, left,
        std::min(region.top + region.height + rows, static_cast<int>(jpeg_.image_height)) - top,
        std::min(region.left + region.width + columns, static_cast<int>(jpeg_.image_width)) - left};
  }

  /// Narrows the rows to `region` and the rest of its first MCU, and returns their first column.
  int crop_columns(const Region& region) {
    if (!can_crop()) return 0;
    JDIMENSION first = region.left;
    JDIMENSION count = region.width;
    guarded([&] { jpeg_crop_scanline(&jpeg_, &first, &count); });
    return static_cast<int>(first);
  }

  void skip_to(JDIMENSION y, std::uint8_t* spare_row) {
    guarded([&] {
      if (can_crop()) jpeg_skip_scanlines(&jpeg_, y - jpeg_.output_scanline);
      while (jpeg_.output_scanline < y) jpeg_read_scanlines(&jpeg_, &spare_row, 1);
    });
  }

  /// Reads on to the end of the file, so that a crop above the damage does not hide it.
  void check_rest(std::uint8_t* spare_row) {
    if (jpeg_input_complete(&jpeg_) != 0) return;
    if (jpeg_.output_scanline < jpeg_.output_height) {
      // A skip that reaches the last row would read nothing.
      skip_to(jpeg_.output_height - 1, spare_row);
      guarded([&] { jpeg_read_scanlines(&jpeg_, &spare_row, 1); });
    }
    guarded([&] { jpeg_finish_decompress(&jpeg_); });
  }

  /// libjpeg reports an error by jumping out of `calls`, which must own nothing.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(on_error_) != 0) raise();
    calls();
  }

  [[noreturn]] void raise() {
    if (jpeg_.input_scan_number > kMaxScans) {
      throw DataError(fmt::format("the JPEG has over {} scans", kMaxScans));
    }
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (ended_unmarked_) cut();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    throw DataError(
        fmt::format("the JPEG is damaged or of an unsupported kind: {}", message.data()));
  }

  [[noreturn]] void cut() const {
    throw DataError(fmt::format("the JPEG is cut: it ends early, at {} bytes", bytes_.size()));
  }

  [[noreturn]] static void fail(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegCodec*>(jpeg->client_data)->on_error_, 1);
  }

  /// libjpeg only warns where it makes up pixels. Its other warnings are about harmless oddities.
  /// Where the file ends, it supplies an end marker. That is right if the pixels end just there,
  /// and otherwise it goes on to make up pixels, to ask for more, or to find bytes left over.
  static void judge_warning(j_common_ptr jpeg, int /*level*/) {
    auto& codec = *static_cast<JpegCodec*>(jpeg->client_data);
    switch (jpeg->err->msg_code) {
      case JWRN_JPEG_EOF:
        if (std::exchange(codec.ended_unmarked_, true) || !codec.may_end_unmarked_) fail(jpeg);
        break;
      case JWRN_EXTRANEOUS_DATA:
        if (codec.ended_unmarked_) fail(jpeg);
        break;
      case JWRN_HIT_MARKER:
      case JWRN_MUST_RESYNC:
      case JWRN_HUFF_BAD_CODE:
        fail(jpeg);
      default:
        break;
    }
  }

  static int decompress_row(j_decompress_ptr jpeg, JSAMPIMAGE planes) {
    static_cast<JpegCodec*>(jpeg->client_data)->huffman_->write_row(planes);
    ++jpeg->input_iMCU_row;
    return ++jpeg->output_iMCU_row < jpeg->total_iMCU_rows ? JPEG_ROW_COMPLETED
                                                           : JPEG_SCAN_COMPLETED;
  }

  static void convert_colors(j_decompress_ptr jpeg, JSAMPIMAGE in, JDIMENSION y,
                             JSAMPARRAY /*rows*/, int count) {
    auto& [row, left, width, size] = static_cast<JpegCodec*>(jpeg->client_data)->planes_;
    for (; row != nullptr && count > 0; --count, ++y, row += width) {
      ycc_to_planes({in[0][y] + left, in[1][y] + left, in[2][y] + left}, width, row, size);
    }
  }

  static void count_scans(j_common_ptr jpeg) {
    if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans) fail(jpeg);
  }

  std::string_view bytes_;
  bool fast_huffman_;
  SeekCache* cache_;
  /// Whether a missing end marker is acceptable for this file, and whether it was missing.
  bool may_end_unmarked_ = false;
  bool ended_unmarked_ = false;
  std::unique_ptr<huffman::Decoder> huffman_;
  Planes planes_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
};

}  // namespace

std::unique_ptr<ImageCodec> jpeg_codec(std::string_view bytes, bool fast_huffman,
                                       SeekCache* cache) {
  return std::make_unique<JpegCodec>(bytes, fast_huffman, cache);
}

}  // namespace feedline::io
