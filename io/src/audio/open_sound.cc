// Recognises a sound file by its bytes. libsndfile gets only those that it knows: for any other, it
// would look for a resource fork in the working folder.

#include <fmt/core.h>

#include <string>
#include <utility>

#include "audio/containers.h"
#include "audio/mpeg_frames.h"
#include "audio/sound_codec.h"
#include "media/container.h"

namespace feedline::io {
namespace {

SoundCodecPtr sphere_codec(MediaBytes bytes, double max_seconds) {
  const std::int64_t stated = sphere_samples(bytes);
  SoundCodecPtr codec = sndfile_codec(std::move(bytes), "SPHERE", max_seconds);
  if (codec->info().samples >= stated) return codec;
  throw cut_sound("SPHERE", fmt::format("it has {} of {} samples", codec->info().samples, stated));
}

}  // namespace

SoundCodecPtr open_sound(const EncodedAudio::Source& source, const AudioOptions& options) {
  MediaBytes bytes(source);
  if (bytes.size() == 0) throw DataError("the sound file is empty");
  while (const std::uint64_t tag = id3_size(bytes.at(0, 10))) bytes.narrow(tag, bytes.size());
  const std::string head(bytes.at(0, 512));
  const double most = options.max_duration;

  if (std::optional<DataChunk> data = find_data_chunk(bytes)) {
    if (!data->is_mpeg) return sndfile_codec(std::move(bytes), data->format, most);
    bytes.narrow(data->offset, data->size);
    return mpeg_codec(std::move(bytes));
  }
  if (head.starts_with("fLaC")) return sndfile_codec(std::move(bytes), "FLAC", most);
  if (head.starts_with("NIST_1A")) return sphere_codec(std::move(bytes), most);
  if (head.starts_with(".snd")) {
    check_au(bytes);
    return sndfile_codec(std::move(bytes), "AU", most);
  }
  const bool is_ogg = head.starts_with("OggS");
  if (is_ogg && check_ogg(bytes.at(0, bytes.size())))
    return sndfile_codec(std::move(bytes), "Ogg", most);
  if (is_ogg || media::is_media_container(head)) return track_codec(std::move(bytes), most);
  if (find_mpeg_frames(bytes.at(0, 16384))) return mpeg_codec(std::move(bytes));
  throw DataError(
      "the bytes are no sound file, or only the start of one. WAV, FLAC, Ogg, MP3, AIFF, AU, CAF "
      "and SPHERE are read, and with FFmpeg also AAC, MP4, WebM and Matroska");
}

}  // namespace feedline::io
