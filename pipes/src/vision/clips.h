#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "feedline/core/tensor.h"
#include "feedline/io/internal/file_tree.h"
#include "feedline/io/internal/video.h"
#include "feedline/pipes/internal/call.h"
#include "vision/edits.h"

/// A clip has shape (T, C, H, W). Each of its frames is an image, and all get the same edits.
namespace feedline::vision {

struct ClipDecoding {
  int frames;
  io::ClipOptions options;
  io::FileTree files{""};

  bool is_random() const {
    return options.start == decltype(options.start)(io::ClipStart::kRandom);
  }
};

/// The spec of a clip whose frames have `frame`.
TensorSpec clip_spec(TensorSpec frame, std::int64_t frames);

/// A view of one frame of a clip that may have any strides.
Tensor frame_of(const Tensor& clip, std::int64_t index);

/// `clip`, which is uint8 or uint16, after `edits`. The memory is the call's, for `column`.
Tensor edited_clip(const Tensor& clip, const Edits& edits, const Call& call, const Value& column);

/// A clip of `video` after the edits that `draw` gives, once, for the size of its first frame. Each
/// frame is edited as it leaves the decoder.
Tensor decoded_clip(const Value& video, const ClipDecoding& decoding, Rng rng,
                    const std::function<const Edits&(Size)>& draw, const Call& call,
                    const Value& column);

}  // namespace feedline::vision
