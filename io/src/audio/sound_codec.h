#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "audio/sound_bytes.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/audio.h"

namespace feedline::io {

/// One library's decoder for one file. Each method throws DataError.
class SoundCodec {
 public:
  virtual ~SoundCodec() = default;

  /// The sound as the file stores it.
  const AudioInfo& info() const noexcept { return info_; }

  /// Writes `count` samples of each channel, interleaved. No call starts before the last one's end.
  void read(std::int64_t first, std::int64_t count, float* out);

  /// Checks that the last sample is there, where only decoding shows that. Call it before `read`.
  virtual void require_end() {}

 protected:
  /// Writes the next `count` samples, and returns how many there were.
  virtual std::int64_t next(std::int64_t count, float* out) = 0;

  /// Goes to `sample`, if that gives the bits that decoding up to it would.
  virtual bool seek(std::int64_t /*sample*/) { return false; }

  AudioInfo info_;

 private:
  void take(std::int64_t count, float* out);

  std::int64_t position_ = 0;
};

using SoundCodecPtr = std::unique_ptr<SoundCodec>;

/// Bytes for a decoder to see in place of the file's own, at `offset`.
struct HeaderPatch {
  std::uint64_t offset = 0;
  std::string bytes{};
};

/// What libsndfile reads. `format` is for messages. A file that states no length is decoded to find
/// it, but only as far as `max_seconds`.
SoundCodecPtr sndfile_codec(SoundBytes bytes, std::string_view format, double max_seconds,
                            HeaderPatch patch = {});

/// Whether frames of MPEG audio, such as MP3, begin near the start.
bool is_mpeg_audio(SoundBytes& bytes);
SoundCodecPtr mpeg_codec(SoundBytes bytes);

SoundCodecPtr track_codec(SoundBytes bytes, double max_seconds);

/// The codec for whatever format `source` has, once its container has been checked.
SoundCodecPtr open_sound(const EncodedAudio::Source& source, const AudioOptions& options);

DataError cut_sound(std::string_view format, std::string_view sign);
DataError damaged_sound(std::string_view format, std::string_view sign);

}  // namespace feedline::io
