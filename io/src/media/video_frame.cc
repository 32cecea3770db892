// From a decoder's planes to upright RGB.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "feedline/io/internal/scratch.h"
#include "feedline/io/internal/video.h"
#include "images/exif.h"
#include "media/color_rows.h"
#include "media/picture.h"

namespace feedline::io {
namespace media {
namespace {

ColorMatrix matrix_of(const Picture& picture) {
  using Row = std::array<double, 3>;
  std::array<Row, 3> weights{};
  const double red = picture.red_weight;
  const double blue = picture.blue_weight;
  const double green = 1 - red - blue;
  switch (picture.colors) {
    case Picture::Colors::kGray:
      weights = {Row{1, 0, 0}, Row{1, 0, 0}, Row{1, 0, 0}};
      break;
    case Picture::Colors::kYuv:
      weights = {Row{1, 0, 2 * (1 - red)},
                 Row{1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green},
                 Row{1, 2 * (1 - blue), 0}};
      break;
    case Picture::Colors::kYCgCo:
      weights = {Row{1, -1, 1}, Row{1, 1, 0}, Row{1, -1, -1}};
      break;
    case Picture::Colors::kGbr:
      weights = {Row{0, 0, 1}, Row{1, 0, 0}, Row{0, 1, 0}};
      break;
  }
  const int step = 1 << (picture.bits - 8);
  const int whole = 256 * step - 1;
  const int middle = picture.colors == Picture::Colors::kGbr ? 0 : 128 * step;
  const std::array zeros{picture.full_range ? 0 : 16 * step, middle, middle};
  const std::array spans = picture.full_range ? std::array{whole, whole, whole}
                                              : std::array{219 * step, 224 * step, 224 * step};
  ColorMatrix matrix{};
  for (std::size_t color = 0; color < 3; ++color) {
    matrix[color][3] = 1 << (kColorPrecision - 1);
    for (std::size_t plane = 0; plane < 3; ++plane) {
      const double weight = std::ldexp(weights[color][plane] * 255 / spans[plane], kColorPrecision);
      matrix[color][plane] = static_cast<std::int32_t>(std::lround(weight));
      matrix[color][3] -= matrix[color][plane] * zeros[plane];
    }
  }
  return matrix;
}

}  // namespace
}  // namespace media

int VideoFrame::height() const {
  return Turn(picture_.orientation).transposes ? picture_.width : picture_.height;
}

int VideoFrame::width() const {
  return Turn(picture_.orientation).transposes ? picture_.height : picture_.width;
}

void VideoFrame::read(const Region& region, std::uint8_t* out) const {
  const media::ColorMatrix matrix = media::matrix_of(picture_);
  if (picture_.orientation == 1) return media::convert_colors(picture_, matrix, region, out);
  const Turn turn(picture_.orientation);
  const Region stored = turn.stored(region, height(), width());
  const std::size_t plane = static_cast<std::size_t>(region.height) * region.width;
  const Scratch planes(3 * plane);
  media::convert_colors(picture_, matrix, stored, planes.as<std::uint8_t>());
  for (std::size_t at = 0; at < 3 * plane; at += plane) {
    turn.make_upright(planes.as<std::uint8_t>() + at, stored.height, stored.width, out + at);
  }
}

}  // namespace feedline::io
