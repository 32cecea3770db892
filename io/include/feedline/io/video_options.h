#pragma once

#include <cstdint>
#include <optional>
#include <variant>

// How videos are read.

namespace feedline::io {

/// A video beyond any of these is a DataError, as soon as its file shows that.
struct VideoLimits {
  std::int64_t max_pixels = 36'000'000;  ///< of one frame. 8K is within it
  std::int64_t max_frames = 10'000'000;
  double max_duration = 86'400;  ///< in seconds

  friend bool operator==(const VideoLimits&, const VideoLimits&) = default;
};

enum class ClipStart : std::uint8_t {
  kRandom,   ///< any from which the clip fits
  kCenter,   ///< the middle one of those
  kUniform,  ///< the frames are spread evenly, from the first to the last
};

/// What fills a clip that reaches past the video's end.
enum class ClipPadding : std::uint8_t {
  kNone,  ///< it is a DataError
  kLast,  ///< the last frame
  kLoop,  ///< the video again
};

struct ClipOptions {
  std::int64_t stride = 1;
  /// Takes the frames that are on show `stride / fps` seconds apart.
  std::optional<double> fps{};
  std::variant<ClipStart, std::int64_t> start = ClipStart::kRandom;  ///< or a frame's number
  ClipPadding pad = ClipPadding::kNone;
  VideoLimits limits{};
};

struct VideoInfo {
  std::int64_t frames = 0;
  double fps = 0;  ///< the average
  int width = 0;   ///< of the first frame, once it is upright
  int height = 0;
};

}  // namespace feedline::io
