#include "vision/clips.h"

#include <array>
#include <cstddef>
#include <span>

#include "feedline/pipes/internal/channels_last.h"
#include "vision/deep_image.h"
#include "vision/lazy_image.h"
#include "vision/media_input.h"

namespace feedline::vision {
namespace {

/// Takes the clip's memory when the first frame shows how much that is.
class ClipWriter {
 public:
  ClipWriter(std::int64_t frames, const Call& call, const Value& column)
      : frames_(frames), call_(call), column_(column) {}

  void render(LazyImage& image, const Edits& edits, std::int64_t place) {
    image.apply(edits.operations());
    image.render(row(image.spec(), place));
    channels_last_ = image.is_channels_last();
  }

  void copy(const Tensor& image, std::int64_t place) {
    const std::optional<Tensor> interleaved = stored_channels_last(image);
    const Tensor stored = interleaved.value_or(image);
    stored.copy_to(row(stored.spec(), place).storage().data());
    channels_last_ = interleaved.has_value();
  }

  void repeat(std::int64_t from, std::int64_t place) const {
    memory_->row(from).copy_to(memory_->row(place).storage().data());
  }

  Tensor finish() const { return channels_last_ ? as_channels_last(*memory_) : *memory_; }

 private:
  Tensor row(const TensorSpec& frame, std::int64_t place) {
    if (!memory_) memory_ = call_.output(clip_spec(frame, frames_), column_);
    return memory_->row(place);
  }

  std::int64_t frames_;
  const Call& call_;
  const Value& column_;
  std::optional<Tensor> memory_;
  bool channels_last_ = false;
};

}  // namespace

TensorSpec clip_spec(TensorSpec frame, std::int64_t frames) {
  frame.shape.insert(frame.shape.begin(), frames);
  return frame;
}

Tensor frame_of(const Tensor& clip, std::int64_t index) {
  if (clip.is_contiguous()) return clip.row(index);
  const Shape strides = clip.strides();
  const Buffer& whole = clip.storage();
  const std::ptrdiff_t offset =
      index * strides[0] * static_cast<std::ptrdiff_t>(item_size(clip.dtype()));
  return {Buffer(whole.owner(), whole.data() + offset, whole.size() - offset), clip.dtype(),
          Shape(clip.shape().begin() + 1, clip.shape().end()),
          Shape(strides.begin() + 1, strides.end())};
}

Tensor edited_clip(const Tensor& clip, const Edits& edits, const Call& call, const Value& column) {
  ClipWriter writer(clip.shape()[0], call, column);
  for (std::int64_t place = 0; place < clip.shape()[0]; ++place) {
    LazyImage image(frame_of(clip, place));
    if (const std::optional<Tensor> deep = image.deep_pixels()) {
      writer.copy(edited_deep_image(*deep, edits), place);
    } else {
      writer.render(image, edits, place);
    }
  }
  return writer.finish();
}

Tensor decoded_clip(const Value& video, const ClipDecoding& decoding, Rng rng,
                    const std::function<const Edits&(Size)>& draw, const Call& call,
                    const Value& column) {
  ClipWriter writer(decoding.frames, call, column);
  const Edits* edits = nullptr;
  const auto write = [&](const io::VideoFrame& frame, std::span<const int> places) {
    LazyImage image(frame);
    if (edits == nullptr) edits = &draw(image.size());
    // A recording of a call may change its size on the way.
    image.apply(
        std::array<Operation, 1>{Resize{edits->original_size(), {Interpolation::kBilinear}}});
    writer.render(image, *edits, places[0]);
    for (const int place : places.subspan(1)) writer.repeat(places[0], place);
  };
  with_media(video, decoding.files, "video.Decode", "video", [&](const io::VideoSource& source) {
    io::read_clip(source, decoding.frames, decoding.options, rng, write);
  });
  return writer.finish();
}

}  // namespace feedline::vision
