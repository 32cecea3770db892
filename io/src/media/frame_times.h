#pragma once

#include <cstdint>
#include <exception>
#include <functional>

#include "feedline/io/video_options.h"
#include "media/picture.h"

namespace feedline::io::media {

/// When a video's frames are shown, in seconds. Asking may read the file, as far as it must.
class FrameTimes {
 public:
  virtual ~FrameTimes() = default;

  virtual std::int64_t frames() = 0;  ///< at least one
  virtual bool has(std::int64_t frame) = 0;
  virtual double time_of(std::int64_t frame) = 0;

  /// When the last frame stops being shown.
  virtual double end() = 0;
};

/// Takes the frame that has this index among those that were asked for.
using PictureSink = std::function<void(std::size_t index, const Picture&)>;

/// The packets' times do not tell which frame is which. Only decoding from the start does.
struct Untimed : std::exception {};

// These throw DataError.
void check_frame_size(std::int64_t width, std::int64_t height, const VideoLimits& limits);
void check_length(std::int64_t frames, double seconds, const VideoLimits& limits);
[[noreturn]] void refuse_damage(double seconds);
[[noreturn]] void refuse_empty();

}  // namespace feedline::io::media
