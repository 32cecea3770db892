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

}  // namespace feedline::io::media
