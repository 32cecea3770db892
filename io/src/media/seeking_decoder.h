#pragma once

#include <span>

#include "media/frame_times.h"
#include "media/packet_reader.h"
#include "media/timeline.h"

namespace feedline::io::media {

/// Decodes `wanted`, which are distinct and in the order of showing, and of the other frames only
/// those that these may refer to. Throws DataError or Untimed.
void decode_by_seeking(PacketReader& packets, std::span<const Located> wanted,
                       const VideoLimits& limits, const PictureSink& take);

}  // namespace feedline::io::media
