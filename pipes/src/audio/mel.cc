#include "audio/mel.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "audio/kernels.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/scratch.h"

namespace feedline::audio {
namespace {

// Slaney's scale is linear up to 1 kHz, and then rises by 27 for each factor of 6.4.
constexpr double kKneeHz = 1000;
constexpr double kKneeMel = 15;

double to_mel(double hz, MelScale scale) {
  if (scale == MelScale::kHtk) return 2595 * std::log10(1 + hz / 700);
  if (hz < kKneeHz) return hz * kKneeMel / kKneeHz;
  return kKneeMel + 27 * std::log(hz / kKneeHz) / std::log(6.4);
}

double to_hz(double mel, MelScale scale) {
  if (scale == MelScale::kHtk) return 700 * (std::pow(10, mel / 2595) - 1);
  if (mel < kKneeMel) return mel * kKneeHz / kKneeMel;
  return kKneeHz * std::pow(6.4, (mel - kKneeMel) / 27);
}

std::vector<MelBand> mel_bands(const MelOptions& options) {
  const double lowest = to_mel(options.f_min, options.mel_scale);
  const double step = (to_mel(*options.f_max, options.mel_scale) - lowest) / (options.n_mels + 1);
  // Rounded, so that the last bit of the processor's `pow` does not reach a weight near 0.
  const auto corner = [&](int index) -> double {
    return static_cast<float>(to_hz(lowest + index * step, options.mel_scale));
  };
  const int last_bin = options.n_fft / 2;
  const int highest_hz = options.sample_rate / 2;
  std::vector<MelBand> bands(options.n_mels);
  for (int index = 0; index < options.n_mels; ++index) {
    const std::array corners{corner(index), corner(index + 1), corner(index + 2)};
    const auto [low, peak, high] = corners;
    const double height = options.slaney_norm ? 2 / (high - low) : 1;
    MelBand& band = bands[index];
    for (int bin = 0; bin <= last_bin; ++bin) {
      const double hz = static_cast<double>(highest_hz) * bin / last_bin;
      if (hz <= low || hz >= high) continue;
      if (band.weights.empty()) band.first_bin = bin;
      const double share = hz < peak ? (hz - low) / (peak - low) : (high - hz) / (high - peak);
      band.weights.push_back(static_cast<float>(height * share));
    }
  }
  return bands;
}

std::vector<float> frame_window(const MelOptions& options) {
  const int length = *options.win_length;
  std::vector<double> weights(options.window.begin(), options.window.end());
  for (int i = 0; options.window.empty() && i < length; ++i)
    weights.push_back(length == 1 ? 1 : std::pow(std::sin(std::numbers::pi * i / length), 2));
  double energy = 1;
  if (options.normalized == Normalization::kFrameLength) energy = options.n_fft;
  if (options.normalized == Normalization::kWindow)
    energy = std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  std::vector<float> window(options.n_fft);
  std::ranges::transform(weights, window.begin() + (options.n_fft - length) / 2,
                         [&](double x) { return static_cast<float>(x / std::sqrt(energy)); });
  return window;
}

/// Where a place outside a sound takes its sample from, or -1 for a zero.
std::int64_t folded(std::int64_t place, std::int64_t length, PadMode mode) {
  if (place >= 0 && place < length) return place;
  if (mode == PadMode::kConstant) return -1;
  if (mode == PadMode::kReplicate) return place < 0 ? 0 : length - 1;
  if (mode == PadMode::kCircular) return (place + length) % length;
  return place < 0 ? -place : 2 * (length - 1) - place;
}

}  // namespace

MelPlan::MelPlan(const MelOptions& options)
    : options(options),
      fourier(options.n_fft),
      window(frame_window(options)),
      bands(mel_bands(options)) {}

std::int64_t MelPlan::frames_in(std::int64_t length) const {
  const std::int64_t overhang = options.center ? options.n_fft / 2 : 0;
  std::int64_t least = std::max<std::int64_t>(options.n_fft - 2 * overhang, 1);
  if (options.pad_mode == PadMode::kReflect) least = std::max(least, overhang + 1);
  if (options.pad_mode == PadMode::kCircular) least = std::max(least, overhang);
  const std::int64_t zeros = std::int64_t{2} * options.pad;
  if (length + zeros < least) {
    throw DataError(
        fmt::format("the sound has {} samples, and a spectrogram needs {}. Put PadOrTrim before it",
                    length, least - zeros));
  }
  return (length + zeros + 2 * overhang - options.n_fft) / *options.hop_length + 1;
}

void MelPlan::compute(std::span<const float> samples, std::int64_t length, std::int64_t frames,
                      float* out) const {
  const std::int64_t size = options.n_fft;
  const std::int64_t padded = length + std::int64_t{2} * options.pad;
  const std::int64_t present = std::ssize(samples);
  // Frames at the ends are put together here, and one more row stays silent.
  const std::size_t row = size + kFramesAtOnce;
  const io::Scratch edges((kFramesAtOnce + 1) * row * sizeof(float));
  float* const silence = edges.as<float>() + kFramesAtOnce * row;
  std::fill_n(silence, row, 0.0F);

  const auto frame_at = [&](std::int64_t frame, float* spare) -> const float* {
    const std::int64_t start = frame * *options.hop_length - (options.center ? size / 2 : 0);
    const std::int64_t first = start - options.pad;
    if (first >= 0 && first + static_cast<std::int64_t>(row) <= present) return &samples[first];
    if (frame >= frames || (first >= present && start + size <= padded)) return silence;
    std::fill_n(spare, row, 0.0F);
    for (std::int64_t i = 0; i < size; ++i) {
      const std::int64_t place = folded(start + i, padded, options.pad_mode) - options.pad;
      if (place >= 0 && place < present) spare[i] = samples[place];
    }
    return spare;
  };

  for (std::int64_t first = 0; first < frames; first += kFramesAtOnce) {
    std::array<const float*, kFramesAtOnce> rows{};
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] = frame_at(first + static_cast<std::int64_t>(i), edges.as<float>() + i * row);
    const auto count = std::min<std::size_t>(kFramesAtOnce, frames - first);
    if (std::ranges::count(rows, silence) < std::ssize(rows)) {
      mel_frames(*this, rows.data(), count, out + first, frames);
      continue;
    }
    for (std::int64_t band = 0; band < options.n_mels; ++band)
      std::fill_n(out + band * frames + first, count, 0.0F);
  }
}

}  // namespace feedline::audio
