#include "vision/lazy_image.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "feedline/pipes/internal/channels_last.h"
#include "vision/edits.h"
#include "vision/erasing.h"
#include "vision/kernels/filters.h"
#include "vision/kernels/floats.h"
#include "vision/kernels/padding.h"
#include "vision/kernels/warp.h"

namespace feedline::vision {
namespace {

void narrow(Axis& axis, int first, int count) {
  if (axis.resized()) {
    axis.first += first;
  } else {
    axis.offset += first;
    axis.length = axis.scaled = count;
  }
  axis.count = count;
}

template <class Move>
const Move* geometry_if(const Operation& operation) {
  return std::get_if<Move>(std::get_if<Geometry>(&operation));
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

LazyImage::LazyImage(const io::VideoFrame& frame)
    : frame_(&frame), channels_(3), rows_(frame.height()), columns_(frame.width()) {}

TensorSpec LazyImage::spec() const {
  if (!normalize_) return {DType::kUInt8, {channels_, height(), width()}};
  return stored_spec(normalize_->options, channels_, size());
}

std::optional<Tensor> LazyImage::deep_pixels() {
  if (frame_ != nullptr) return std::nullopt;
  if ((encoded_ ? encoded_->dtype() : pixels_->dtype()) != DType::kUInt16) return std::nullopt;
  if (!encoded_) return pixels_;
  Tensor whole = Tensor::empty(DType::kUInt16, {channels_, height(), width()});
  encoded_->decode_all(whole);
  return whole;
}

bool LazyImage::is_in_place() const {
  return own_pixels_.as<std::byte>() != nullptr && !resamples() &&
         pixels_->shape()[1] == height() && pixels_->shape()[2] == width();
}

template <class Write>
void LazyImage::replace(int channels, Size size, const Write& write) {
  const std::size_t bytes = channels * area(size);
  io::Scratch memory(bytes + kSlack);
  write(Planes{memory.as<std::uint8_t>(), channels, size});
  own_pixels_ = std::move(memory);
  pixels_.emplace(Buffer(nullptr, own_pixels_.as<std::byte>(), bytes), DType::kUInt8,
                  Shape{channels, size.height, size.width});
  encoded_.reset();
  frame_ = nullptr;
  channels_ = channels;
  rows_ = Axis(size.height);
  columns_ = Axis(size.width);
  mirrored_ = flipped_ = false;
}

Planes LazyImage::computed() {
  if (!is_in_place()) replace(channels_, size(), [this](Planes out) { render_bytes(out.data); });
  const Planes planes{own_pixels_.as<std::uint8_t>(), channels_, size()};
  colors_.apply(planes);
  return planes;
}

void LazyImage::apply(std::span<const Operation> operations) {
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (i + 1 < operations.size() && crop_before_padding(operations[i], operations[i + 1])) {
      ++i;
    } else {
      std::visit([this](const auto& alternative) { interpret(alternative); }, operations[i]);
    }
  }
}

bool LazyImage::crop_before_padding(const Operation& first, const Operation& second) {
  const auto* pad = geometry_if<Pad>(first);
  const auto* crop = geometry_if<Crop>(second);
  if (pad == nullptr || crop == nullptr || pad->mode != PaddingMode::kConstant) return false;
  const int top = crop->top - pad->top;
  const int left = crop->left - pad->left;
  Crop inner{{std::max(top, 0), std::max(left, 0)}};
  inner.height = std::min(top + crop->height, height()) - inner.top;
  inner.width = std::min(left + crop->width, width()) - inner.left;
  if (inner.height <= 0 || inner.width <= 0 || size_after(*pad, size()) == size()) return false;
  require_fits(pad->fill, channels_);
  interpret(inner);
  interpret(Pad{inner.left - left, inner.top - top, left + crop->width - inner.left - inner.width,
                top + crop->height - inner.top - inner.height, pad->mode, pad->fill});
  return true;
}

void LazyImage::interpret(const Geometry& geometry) {
  std::visit([this](const auto& alternative) { interpret(alternative); }, geometry);
}

void LazyImage::interpret(const Crop& crop) {
  narrow(rows_, flipped_ ? height() - crop.top - crop.height : crop.top, crop.height);
  narrow(columns_, mirrored_ ? width() - crop.left - crop.width : crop.left, crop.width);
}

void LazyImage::interpret(const Resize& resize) {
  if (resize.size == size()) return;
  // Rounding makes two resizes differ from one, and a resize depend on the direction.
  if (resamples() || !colors_.empty()) computed();
  rows_.scaled = rows_.count = resize.size.height;
  columns_.scaled = columns_.count = resize.size.width;
  filter_ = resize.filter;
}

void LazyImage::interpret(Mirror mirror) {
  bool& reversed = mirror.vertical ? flipped_ : mirrored_;
  reversed = !reversed;
}

void LazyImage::interpret(const Pad& pad) {
  const Size padded = size_after(pad, size());
  if (padded == size()) return;
  require_fits(pad.fill, channels_);
  const Planes in = computed();
  replace(channels_, padded, [&](Planes out) {
    for (int c = 0; c < channels_; ++c) pad_plane(in.plane(c), in.size, pad, c, out.plane(c));
  });
}

void LazyImage::interpret(const Warp& warp) {
  require_fits(warp.fill, channels_);
  const Planes in = computed();
  replace(channels_, warp.size, [&](Planes out) { warp_planes(in, warp, out.data); });
}

void LazyImage::interpret(Contrast contrast) {
  colors_.add(MapLevels{blend_table(mean_gray(computed()), contrast.factor)}, channels_);
}

void LazyImage::interpret(Sharpen sharpen) {
  const Planes in = computed();
  replace(channels_, size(), [&](Planes out) {
    const int colors = in.colors();
    for (int c = 0; c < colors; ++c)
      sharpen_plane(in.plane(c), in.size, sharpen.factor, out.plane(c));
    std::copy(in.plane(colors), in.plane(in.channels), out.plane(colors));
  });
}

void LazyImage::interpret(const Blur& blur) {
  const Planes in = computed();
  replace(channels_, size(), [&](Planes out) {
    for (int c = 0; c < channels_; ++c) {
      blur_plane(in.plane(c), in.size, blur.kernel, blur.sigma, out.plane(c));
    }
  });
}

void LazyImage::interpret(KeepGray gray) {
  colors_.add(Saturate{0}, channels_);
  if (gray.channels == channels_) return;
  const Planes in = computed();
  replace(gray.channels, size(), [&](Planes out) {
    for (int c = 0; c < out.channels; ++c) std::copy(in.plane(0), in.plane(1), out.plane(c));
  });
}

void LazyImage::interpret(const Erase& erase) {
  if (normalize_) return erasures_.push_back(erase);
  computed();
  erase_region(erase, *pixels_);
}

void LazyImage::interpret(const Normalize& normalize) {
  require_fits(normalize, channels_);
  normalize_ = normalize;
}

void LazyImage::render_bytes(std::uint8_t* out) {
  const Planes result{out, channels_, size()};
  if (resamples()) {
    const Taps rows(rows_, filter_, flipped_);
    const io::Scratch planes = read_across(rows);
    for (int c = 0; c < channels_; ++c) {
      resample_down(rows, planes.as<std::uint8_t>() + c * area({rows.span, width()}), width(),
                    result.plane(c));
    }
  } else {
    read({rows_.offset, columns_.offset, height(), width()}, out);
  }
  colors_.apply(result);
}

Tensor LazyImage::render(Tensor memory) {
  if (!normalize_) {
    render_bytes(memory.data<std::uint8_t>());
    return memory;
  }
  const auto& [affines, options] = *normalize_;
  if (resamples() && colors_.empty() && options.dtype == DType::kFloat32 &&
      !options.channels_last) {
    const Taps rows(rows_, filter_, flipped_);
    const io::Scratch planes = read_across(rows);
    for (int c = 0; c < channels_; ++c) {
      resample_down(rows, planes.as<std::uint8_t>() + c * area({rows.span, width()}), width(),
                    affines[c % affines.size()], memory.data<float>() + c * area(size()));
    }
  } else {
    normalize_planes(computed(), affines, options.dtype, options.channels_last,
                     memory.storage().data());
  }
  Tensor result = options.channels_last ? as_channels_last(memory) : std::move(memory);
  for (const Erase& erase : erasures_) erase_region(erase, result);
  return result;
}

void LazyImage::read(const io::Region& region, std::uint8_t* out) {
  if (encoded_) return encoded_->decode(region, out);
  if (frame_ != nullptr) return frame_->read(region, out);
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

std::optional<Rows> LazyImage::rows_in_place(const io::Region& region) const {
  if (!pixels_ || !pixels_->is_contiguous()) return std::nullopt;
  const auto line = static_cast<std::size_t>(pixels_->shape()[2]);
  const std::size_t plane = pixels_->shape()[1] * line;
  const std::size_t corner = region.top * line + region.left;
  const std::size_t end = corner + (region.height - 1) * line + region.width;
  if (own_pixels_.as<std::byte>() == nullptr && end + kSlack > plane) return std::nullopt;
  return Rows{pixels_->data<std::uint8_t>() + corner, channels_, region.height, plane, line};
}

io::Scratch LazyImage::read_across(const Taps& rows) {
  io::Scratch result(channels_ * area({rows.span, width()}) + kSlack);
  if (!columns_.resized() && !mirrored_) {
    read({rows.offset, columns_.offset, rows.span, width()}, result.as<std::uint8_t>());
    return result;
  }
  const Taps columns(columns_, filter_, mirrored_);
  const io::Region region{rows.offset, columns.offset, rows.span, columns.span};
  std::optional<Rows> source = rows_in_place(region);
  io::Scratch copy;
  if (!source) {
    const std::size_t plane = area({region.height, region.width});
    copy = io::Scratch(channels_ * plane + kSlack);
    read(region, copy.as<std::uint8_t>());
    source = {copy.as<std::uint8_t>(), channels_, region.height, plane, plane / region.height};
  }
  resample_across(columns, *source, result.as<std::uint8_t>());
  return result;
}

}  // namespace feedline::vision
