#pragma once

#include <cstdint>
#include <functional>

#include "libav.h"

namespace feedline::io::media {

/// Decodes one stream, on the calling thread alone.
class Decoder {
 public:
  /// Throws DataError if this FFmpeg has no decoder for the stream.
  explicit Decoder(const AVStream& stream, std::int64_t max_pixels = 1);

  /// Shows the frames that are ready after `packet` to `take`. After null, those are all that are
  /// left, and the decoder starts afresh. Returns false if the decoder found a fault.
  bool decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& take);

 private:
  Owned<AVCodecContext> context_;
  Owned<AVFrame> frame_ = owned(av_frame_alloc());
};

}  // namespace feedline::io::media
