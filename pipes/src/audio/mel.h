#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "audio/fourier.h"
#include "feedline/pipes/audio.h"

namespace feedline::audio {

/// One triangular filter.
struct MelBand {
  std::size_t first_bin = 0;
  std::vector<float> weights;
};

/// All that is the same for each frame of a mel spectrogram. Immutable.
struct MelPlan {
  /// `options` must be valid, with none left out but the window.
  explicit MelPlan(const MelOptions& options);

  /// How many frames a sound of that length has. Throws DataError if it is too short for any.
  std::int64_t frames_in(std::int64_t length) const;

  /// Writes the first `frames` of each band in turn. The sound is `samples`, and then zeros up to
  /// `length`.
  void compute(std::span<const float> samples, std::int64_t length, std::int64_t frames,
               float* out) const;

  MelOptions options;
  FourierPlan fourier;
  std::vector<float> window;  ///< for all `n_fft` samples, with the normalisation in it
  std::vector<MelBand> bands;
};

}  // namespace feedline::audio
