#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

/// The sound of MP4, M4A, Matroska, WebM, AAC and the other files that need the FFmpeg module. The
/// encoder's priming samples and whatever an edit list leaves out are no part of it.
///
/// The functions throw DataError for a file that is cut, damaged or has no sound. Without the
/// module they throw one that cannot be skipped, and that says what to install.
namespace feedline::io {

/// Whether `bytes` start as such a file does. This needs no module.
bool is_media_container(std::string_view bytes);

struct SoundTrackInfo {
  int sample_rate = 0;
  int channels = 0;
  std::int64_t samples = 0;  ///< of each channel
};

/// For AAC in MP4 it decodes only the first packets. Other files do not state their exact length,
/// so their samples are counted.
SoundTrackInfo sound_track_info(std::string_view bytes);

/// The next samples, with the channels interleaved. Rate and channels are the same in all pieces.
struct SoundPiece {
  int sample_rate = 0;
  int channels = 0;
  std::span<const float> samples;
};

/// Shows the pieces to `take` in order, until it returns false or throws. There is at least one.
using SoundSink = std::function<bool(const SoundPiece&)>;
void decode_sound_track(std::string_view bytes, const SoundSink& take);

}  // namespace feedline::io
