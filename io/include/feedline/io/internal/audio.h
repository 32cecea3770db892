#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>

#include "feedline/io/audio_options.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

class SoundCodec;

/// A sound file, recognised by its bytes. For one thread at a time.
class EncodedAudio {
 public:
  /// Bytes, which must outlive this object, or a file of a known size to read parts of.
  using Source = std::variant<std::string_view, FileInfo>;

  /// Finds the true length. Throws DataError, as for a file that is over a limit.
  EncodedAudio(const Source& source, const AudioOptions& options);
  ~EncodedAudio();
  EncodedAudio(const EncodedAudio&) = delete;
  EncodedAudio& operator=(const EncodedAudio&) = delete;

  /// The sound as it is once mixed and resampled.
  const AudioInfo& info() const noexcept { return info_; }

  /// Throws DataError if the file is cut short, as `decode` does for any part of such a file.
  void require_whole();

  /// Writes `count` samples from `first` on, each channel `stride` floats after the one before.
  /// They must lie inside the sound, and have the bits of a full decode. Call it only once.
  /// Throws DataError.
  void decode(std::int64_t first, std::int64_t count, float* out, std::size_t stride);

 private:
  void read_mixed(std::int64_t first, std::int64_t count, float* out, std::size_t stride);

  std::unique_ptr<SoundCodec> codec_;
  AudioInfo info_;
};

}  // namespace feedline::io
