#include "pictures.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::io::media {
namespace {

using DisplayMatrix = std::array<std::int32_t, 9>;

DisplayMatrix display_matrix(const AVStream& stream) {
  DisplayMatrix matrix{1, 0, 0, 0, 1};
#if LIBAVFORMAT_VERSION_INT >= AV_VERSION_INT(60, 16, 100)
  const AVPacketSideData* found =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  const std::uint8_t* data = found != nullptr ? found->data : nullptr;
  const std::size_t size = found != nullptr ? found->size : 0;
#else
  std::size_t size = 0;
  const std::uint8_t* data = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#endif
  if (size >= sizeof matrix) std::memcpy(matrix.data(), data, sizeof matrix);
  return matrix;
}

/// The nearest of EXIF's orientations. The matrix takes (x, y) to (a x + c y, b x + d y).
int orientation_of(const DisplayMatrix& matrix) {
  const std::int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  if (std::abs(b) > std::abs(a)) return c < 0 ? (b < 0 ? 7 : 6) : (b < 0 ? 8 : 5);
  return d < 0 ? (a < 0 ? 3 : 4) : (a < 0 ? 2 : 1);
}

const AVPixFmtDescriptor& layout_of(const AVFrame& frame) {
  const AVPixFmtDescriptor* layout = av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  if (layout == nullptr) throw DataError("the video has pixels of an unknown format");
  return *layout;
}

/// Whether each colour has a plane of plain integers.
bool is_plain(const AVPixFmtDescriptor& layout) {
  constexpr std::uint64_t kForeignOrder =
      std::endian::native == std::endian::little ? AV_PIX_FMT_FLAG_BE : 0;
  constexpr std::uint64_t kOdd = kForeignOrder | AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM |
                                 AV_PIX_FMT_FLAG_BAYER | AV_PIX_FMT_FLAG_FLOAT;
  const AVComponentDescriptor& first = layout.comp[0];
  return (layout.flags & kOdd) == 0 && first.shift == 0 && first.depth >= 8 && first.depth <= 16 &&
         first.step == (first.depth + 7) / 8 &&
         (layout.nb_components == 1 || layout.comp[1].plane != layout.comp[2].plane);
}

/// The weights of red and blue. A video that does not say gets BT.601's, as in FFmpeg's own tools.
std::pair<double, double> luma_weights(AVColorSpace space) {
  switch (space) {
    case AVCOL_SPC_BT709:
      return {0.2126, 0.0722};
    case AVCOL_SPC_FCC:
      return {0.30, 0.11};
    case AVCOL_SPC_SMPTE240M:
      return {0.212, 0.087};
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL:
      return {0.2627, 0.0593};
    default:
      if (space <= AVCOL_SPC_BT2020_CL || av_color_space_name(space) == nullptr)
        return {0.299, 0.114};
      throw DataError(std::string("the video's colours are coded as ") +
                      av_color_space_name(space) + ", which Feedline cannot convert");
  }
}

}  // namespace

Pictures::Pictures(const AVStream& stream) : orientation_(orientation_of(display_matrix(stream))) {}

Picture Pictures::of(const AVFrame& frame) {
  const AVFrame& plain = is_plain(layout_of(frame)) ? frame : in_planes(frame);
  const AVPixFmtDescriptor& layout = layout_of(plain);
  Picture picture{.height = plain.height,
                  .width = plain.width,
                  .planes = {plain.data[0], plain.data[1], plain.data[2]},
                  .row_bytes = {plain.linesize[0], plain.linesize[1], plain.linesize[2]},
                  .bits = layout.comp[0].depth,
                  .chroma_shift_x = layout.log2_chroma_w,
                  .chroma_shift_y = layout.log2_chroma_h,
                  .full_range = frame.color_range == AVCOL_RANGE_JPEG ||
                                std::string_view(layout.name).starts_with("yuvj"),
                  .orientation = orientation_};
  if (layout.nb_components == 1) {
    picture.colors = Picture::Colors::kGray;
    picture.full_range = frame.color_range != AVCOL_RANGE_MPEG;
  } else if ((layout.flags & AV_PIX_FMT_FLAG_RGB) != 0) {
    picture.colors = Picture::Colors::kGbr;
    picture.full_range = true;
  } else if (frame.colorspace == AVCOL_SPC_YCGCO) {
    picture.colors = Picture::Colors::kYCgCo;
  } else {
    std::tie(picture.red_weight, picture.blue_weight) = luma_weights(frame.colorspace);
  }
  return picture;
}

const AVFrame& Pictures::in_planes(const AVFrame& frame) {
  const AVPixFmtDescriptor& layout = layout_of(frame);
  const bool is_yuv = layout.nb_components >= 3 && (layout.flags & AV_PIX_FMT_FLAG_RGB) == 0;
  const AVPixelFormat format = is_yuv ? AV_PIX_FMT_YUV444P : AV_PIX_FMT_GBRP;
  const Complaints quiet;
  scaler_.reset(sws_getCachedContext(
      scaler_.release(), frame.width, frame.height, static_cast<AVPixelFormat>(frame.format),
      frame.width, frame.height, format,
      SWS_POINT | SWS_BITEXACT | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INP, nullptr, nullptr, nullptr));
  converted_ = owned(av_frame_alloc());
  converted_->format = format;
  converted_->height = frame.height;
  converted_->width = frame.width;
  if (!scaler_ || av_frame_get_buffer(converted_.get(), 0) < 0 ||
      sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, converted_->data,
                converted_->linesize) < 0) {
    throw DataError(std::string("FFmpeg cannot convert pixels of the format ") + layout.name);
  }
  return *converted_;
}

void Pictures::free_memory() noexcept {
  scaler_.reset();
  converted_.reset();
}

}  // namespace feedline::io::media
