#pragma once

#include <memory>

#include "media/ffmpeg_module.h"

/// The members of FfmpegModule.
namespace feedline::io::media {

std::unique_ptr<VideoTrack> open_video(MediaBytes& bytes, Container container);
std::unique_ptr<SoundTrack> open_sound(MediaBytes& bytes, Container container);

}  // namespace feedline::io::media
