#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "feedline/core/errors.h"
#include "feedline/io/internal/audio.h"
#include "media/media_bytes.h"

namespace feedline::io {

using media::MediaBytes;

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

/// What libsndfile reads. `format` is for messages. A file that states no length is decoded to find
/// it, but only as far as `max_seconds`.
SoundCodecPtr sndfile_codec(MediaBytes bytes, std::string_view format, double max_seconds);

SoundCodecPtr mpeg_codec(MediaBytes bytes);

SoundCodecPtr track_codec(MediaBytes bytes, double max_seconds);

/// The codec for whatever format `source` has, once its container has been checked.
SoundCodecPtr open_sound(const EncodedAudio::Source& source, const AudioOptions& options);

DataError cut_sound(std::string_view format, std::string_view sign);
DataError damaged_sound(std::string_view format, std::string_view sign);

}  // namespace feedline::io
