#include "vision/lazy_image.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "feedline/core/errors.h"
#include "vision/padding.h"

namespace feedline::vision {
namespace {

std::size_t area(int height, int width) { return static_cast<std::size_t>(height) * width; }

void narrow(Axis& axis, int first, int count) {
  if (axis.resized()) {
    axis.first += first;
  } else {
    axis.offset += first;
    axis.length = axis.scaled = count;
  }
  axis.count = count;
}

}  // namespace

LazyImage::LazyImage(std::string_view bytes, const io::ImageOptions& options)
    : encoded_(std::in_place, bytes, options),
      channels_(encoded_->channels()),
      rows_(encoded_->height()),
      columns_(encoded_->width()) {}

LazyImage::LazyImage(const Tensor& pixels)
    : pixels_(pixels),
      channels_(static_cast<int>(pixels.shape()[0])),
      rows_(static_cast<int>(pixels.shape()[1])),
      columns_(static_cast<int>(pixels.shape()[2])) {}

TensorSpec LazyImage::spec() const {
  return {affines_.empty() ? DType::kUInt8 : DType::kFloat32, {channels_, height(), width()}};
}

void LazyImage::apply(const Operation& operation) {
  std::visit([this](const auto& alternative) { interpret(alternative); }, operation);
}

void LazyImage::interpret(const Crop& crop) {
  narrow(rows_, crop.top, crop.height);
  narrow(columns_, mirrored_ ? width() - crop.left - crop.width : crop.left, crop.width);
}

void LazyImage::interpret(const Resize& resize) {
  if (resize.size.height == height() && resize.size.width == width()) return;
  // Rounding makes two resizes differ from one, and a resize depend on the direction.
  if (rows_.resized() || columns_.resized() || mirrored_) {
    start_from(rendered(), {height(), width()});
  }
  rows_.scaled = rows_.count = resize.size.height;
  columns_.scaled = columns_.count = resize.size.width;
  filter_ = resize.filter;
}

void LazyImage::interpret(const Pad& pad) {
  const Size padded = size_after(pad, {height(), width()});
  if (padded.height == height() && padded.width == width()) return;
  if (pad.fill.size() != 1 && std::ssize(pad.fill) != channels_) {
    throw DataError(fmt::format("fill has {} values, but the image has {} channel(s)",
                                pad.fill.size(), channels_));
  }
  const io::Scratch inner = rendered();
  io::Scratch outer(channels_ * area(padded.height, padded.width));
  for (int c = 0; c < channels_; ++c) {
    pad_plane(inner.as<std::uint8_t>() + c * area(height(), width()), {height(), width()}, pad, c,
              outer.as<std::uint8_t>() + c * area(padded.height, padded.width));
  }
  start_from(std::move(outer), padded);
}

void LazyImage::interpret(const Normalize& normalize) {
  affines_ = normalize.affines;
  if (affines_.size() > 1 && std::ssize(affines_) != channels_) {
    throw DataError(fmt::format("Normalize has {} means, but the image has {} channel(s)",
                                affines_.size(), channels_));
  }
}

void LazyImage::render_bytes(std::uint8_t* out) {
  if (!rows_.resized() && !columns_.resized() && !mirrored_) {
    return read({rows_.offset, columns_.offset, height(), width()}, out);
  }
  const Taps rows(rows_, filter_);
  const io::Scratch planes = read_across(rows);
  for (int c = 0; c < channels_; ++c) {
    resample_down(rows, planes.as<std::uint8_t>() + c * area(rows.span, width()), width(),
                  out + c * area(height(), width()));
  }
}

void LazyImage::render(Tensor& out) {
  if (affines_.empty()) return render_bytes(out.data<std::uint8_t>());
  const Taps rows(rows_, filter_);
  const io::Scratch planes = read_across(rows);
  for (int c = 0; c < channels_; ++c) {
    resample_down(rows, planes.as<std::uint8_t>() + c * area(rows.span, width()), width(),
                  affines_[c % affines_.size()], out.data<float>() + c * area(height(), width()));
  }
}

void LazyImage::read(const io::Region& region, std::uint8_t* out) {
  if (encoded_) return encoded_->decode(region, out);
  const Shape step = pixels_->strides();
  const std::uint8_t* corner = pixels_->data<std::uint8_t>() + region.left * step[2];
  for (int c = 0; c < channels_; ++c) {
    for (int y = region.top; y < region.top + region.height; ++y, out += region.width) {
      const std::uint8_t* row = corner + c * step[0] + y * step[1];
      if (step[2] == 1) {
        std::memcpy(out, row, region.width);
      } else {
        for (int x = 0; x < region.width; ++x) out[x] = row[x * step[2]];
      }
    }
  }
}

io::Scratch LazyImage::read_across(const Taps& rows) {
  io::Scratch result(channels_ * area(rows.span, width()) + kSlack);
  if (!columns_.resized() && !mirrored_) {
    read({rows.offset, columns_.offset, rows.span, width()}, result.as<std::uint8_t>());
    return result;
  }
  const Taps columns(columns_, filter_, mirrored_);
  const io::Scratch source(channels_ * area(rows.span, columns.span) + kSlack);
  read({rows.offset, columns.offset, rows.span, columns.span}, source.as<std::uint8_t>());
  resample_across(columns, source.as<std::uint8_t>(), area(channels_, rows.span),
                  result.as<std::uint8_t>());
  return result;
}

io::Scratch LazyImage::rendered() {
  io::Scratch planes(channels_ * area(height(), width()));
  render_bytes(planes.as<std::uint8_t>());
  return planes;
}

void LazyImage::start_from(io::Scratch planes, Size size) {
  own_pixels_ = std::move(planes);
  const Buffer view(nullptr, own_pixels_.as<std::byte>(),
                    channels_ * area(size.height, size.width));
  pixels_.emplace(view, DType::kUInt8, Shape{channels_, size.height, size.width});
  encoded_.reset();
  rows_ = Axis(size.height);
  columns_ = Axis(size.width);
  mirrored_ = false;
}

}  // namespace feedline::vision
