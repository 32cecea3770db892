#pragma once

#include <memory>

#include "media/ffmpeg_module.h"

/// The members of FfmpegModule.
namespace feedline::io::media {

std::unique_ptr<VideoTrack> open_video(MediaBytes& bytes, Container container);
SoundTrackInfo sound_info(MediaBytes& bytes, Container container);
void decode_sound(MediaBytes& bytes, Container container, const SoundSink& take);

}  // namespace feedline::io::media
