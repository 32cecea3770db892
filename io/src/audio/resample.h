#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "feedline/io/audio_options.h"

namespace feedline::io {

/// The samples from `begin` up to `end`.
struct SampleRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Gives any part of a sound at another rate, with the bits that it has in the whole.
class Resampler {
 public:
  /// Writes samples at the sound's own rate, each channel `stride` floats after the one before.
  using Read = std::function<void(SampleRange, float* out, std::size_t stride)>;

  /// Throws DataError for rates that are too far apart.
  Resampler(const AudioInfo& sound, int rate);

  /// The length at the new rate.
  std::int64_t samples() const;

  /// Reads the samples that it needs in order, and once each.
  void write(SampleRange wanted, const Read& read, float* out, std::size_t stride) const;

 private:
  /// The samples that are resampled together to give the one at `place`.
  SampleRange piece_for(std::int64_t place) const;

  AudioInfo sound_;
  std::int64_t from_;
  std::int64_t to_;
  std::int64_t margin_ = 0;
};

}  // namespace feedline::io
