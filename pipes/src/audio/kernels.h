// The loops over samples. They give the same bits on every processor.
#pragma once

#include <cstddef>
#include <span>

#include "audio/mel.h"

namespace feedline::audio {

inline constexpr std::size_t kFramesAtOnce = 16;

/// Writes the bands of the first `count` of `kFramesAtOnce` frames, each band `stride` floats after
/// the one before. Each frame must be followed by `kFramesAtOnce` floats that may be read.
void mel_frames(const MelPlan& plan, const float* const* frames, std::size_t count, float* out,
                std::size_t stride);

/// Turns each x into `factor * log10(max(x, 1e-10)) + offset`, and then raises what lies more than
/// `range` below the greatest. A NaN stays one.
void to_logarithms(std::span<float> values, float factor, float offset, float range);

}  // namespace feedline::audio
