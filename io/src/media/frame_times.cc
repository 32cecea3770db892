#include "media/frame_times.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"

namespace feedline::io::media {

void check_frame_size(std::int64_t width, std::int64_t height, const VideoLimits& limits) {
  if (width * height <= limits.max_pixels) return;
  throw DataError(fmt::format(
      "the video has frames of {} x {} pixels, over the limit of {}. Raise max_pixels to allow it",
      width, height, limits.max_pixels));
}

void check_length(std::int64_t frames, double seconds, const VideoLimits& limits) {
  if (frames > limits.max_frames) {
    throw DataError(
        fmt::format("the video has more frames than the limit of {}. Raise max_frames to allow it",
                    limits.max_frames));
  }
  if (seconds > limits.max_duration) {
    throw DataError(
        fmt::format("the video lasts longer than the limit of {} s. Raise max_duration to allow it",
                    limits.max_duration));
  }
}

void refuse_damage(double seconds) {
  throw DataError(
      fmt::format("the video is damaged: a frame near {:.2f} s cannot be decoded", seconds));
}

void refuse_empty() { throw DataError("the file holds no frame that can be decoded"); }

}  // namespace feedline::io::media
