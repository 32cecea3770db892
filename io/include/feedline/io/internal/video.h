#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "feedline/core/random.h"
#include "feedline/io/internal/file.h"
#include "feedline/io/internal/image.h"
#include "feedline/io/video_options.h"

/// Frames are numbered from 0, as decoding a video from its start gives them. The functions are
/// thread-safe and throw DataError, which leaves naming the file to the caller.
namespace feedline::io {

namespace media {
struct Picture;
}

/// A file's bytes, or a file of a known size, of which only the needed ranges are read.
using VideoSource = std::variant<std::string_view, FileInfo>;

/// A decoded frame, which becomes upright RGB only where it is read.
class VideoFrame {
 public:
  explicit VideoFrame(const media::Picture& picture) : picture_(picture) {}

  int height() const;
  int width() const;

  /// Writes `region`, which must be inside the frame and not empty, to `out` in the order (channel,
  /// row, column). Its pixels do not depend on the region or on the processor.
  void read(const Region& region, std::uint8_t* out) const;

 private:
  const media::Picture& picture_;
};

/// Takes a frame, which lasts for the call, and its places in the clip.
using FrameSink = std::function<void(const VideoFrame& frame, std::span<const int> places)>;

/// Shows a clip of `frames` frames to `take`, earlier frames first. If decoding has to start again,
/// a place is shown again, and the last showing counts.
void read_clip(const VideoSource& source, int frames, const ClipOptions& options, Rng rng,
               const FrameSink& take);

VideoInfo video_info(const VideoSource& source, const VideoLimits& limits);

/// Throws the error that says what to install, if the FFmpeg module cannot be loaded.
void require_ffmpeg();

}  // namespace feedline::io
