#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "feedline/core/random.h"
#include "media/frame_times.h"

/// Which frames make a clip.
namespace feedline::io::media {

using FrameNumbers = std::vector<std::int64_t>;

/// Throws DataError if the video is too short and `options` name no padding.
FrameNumbers plan_clip(FrameTimes& video, int frames, const ClipOptions& options, Rng& rng);

/// The clip that starts with the frame on show at `time`, if it fits without padding.
std::optional<FrameNumbers> plan_clip_at(FrameTimes& video, double time, int frames,
                                         const ClipOptions& options);

/// The last start from which the clip fits, or 0 if there is none.
std::int64_t last_start(FrameTimes& video, int frames, const ClipOptions& options);

/// The last frame from `frame` on that has come by `time`.
std::int64_t frame_by(FrameTimes& video, double time, std::int64_t frame);

/// Even times from the first frame's to `last`, the last one's. If the video keeps to `rate`, the
/// frames on show then are those of ClipStart::kUniform. Only its first frames are read.
std::vector<double> spread_times(FrameTimes& video, double last, double rate, int frames);

}  // namespace feedline::io::media
