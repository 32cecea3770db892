// The transforms that make spectrograms, and those that change them.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "audio/chain.h"
#include "audio/kernels.h"
#include "audio/mel.h"
#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/audio.h"
#include "vision/arguments.h"

namespace feedline::audio {
namespace {

using vision::require;

/// Copies share whether they have warned.
class WarnOnce {
 public:
  void operator()(const std::string& message) const {
    if (!warned_->exchange(true)) warn(message);
  }

 private:
  std::shared_ptr<std::atomic<bool>> warned_ = std::make_shared<std::atomic<bool>>();
};

std::shared_ptr<const MelPlan> mel_plan(const char* name, MelOptions options) {
  constexpr int kMost = std::numeric_limits<int>::max();
  const auto within = [&](const char* argument, int value, int least, int most) {
    vision::require_within(value, least, most, name, argument);
    return value;
  };
  const int highest_hz = within("sample_rate", options.sample_rate, 2, kMost) / 2;
  within("n_fft", options.n_fft, 2, 65536);
  within("n_mels", options.n_mels, 1, 4096);
  within("pad", options.pad, 0, kMost);
  const int length =
      within("win_length", options.win_length.value_or(options.n_fft), 1, options.n_fft);
  options.win_length = length;
  options.hop_length = within("hop_length", options.hop_length.value_or(length / 2), 1, kMost);
  options.f_max = options.f_max.value_or(highest_hz);
  require(options.f_min >= 0 && options.f_min < *options.f_max && std::isfinite(*options.f_max),
          name, "f_min must be at least 0, and below f_max");
  require(options.power > 0 && std::isfinite(options.power), name, "power must be above 0");
  require(
      options.window.empty() || std::ssize(options.window) == length, name,
      fmt::format("the window must have {} weights, but has {}", length, options.window.size()));
  return std::make_shared<MelPlan>(options);
}

/// Calls `use` with each run of values that the last `ndim` dimensions hold, and its number.
template <class Use>
void for_each_part(const Tensor& tensor, std::size_t ndim, const Use& use) {
  std::size_t parts = 1;
  for (std::size_t i = 0; i + ndim < tensor.ndim(); ++i) parts *= tensor.shape()[i];
  const std::span<float> all = tensor.values<float>();
  for (std::size_t part = 0; part < parts; ++part)
    use(all.subspan(part * (all.size() / parts), all.size() / parts), part);
}

FunctionPtr masking(const char* name, bool in_time, int mask_param, bool iid_masks, double p) {
  require(mask_param >= 0, name, "the mask's length must be at least 0");
  vision::require_probability(p, name);
  const auto edit = [=](const Tensor& tensor, Rng& rng) {
    const std::int64_t bands = tensor.shape()[tensor.ndim() - 2];
    const std::int64_t frames = tensor.shape().back();
    const auto length = static_cast<double>(in_time ? frames : bands);
    const double most = p == 1 ? mask_param : std::min<double>(mask_param, std::floor(length * p));
    std::int64_t begin = 0;
    std::int64_t end = 0;
    for_each_part(tensor, 2, [&](std::span<float> channel, std::size_t number) {
      if (iid_masks || number == 0) {
        const double width = rng.uniform() * most;
        const double start = std::trunc(rng.uniform() * (length - width));
        begin = static_cast<std::int64_t>(std::max(start, 0.0));
        end = static_cast<std::int64_t>(std::clamp(start + std::trunc(width), 0.0, length));
      }
      if (!in_time) std::fill_n(channel.data() + begin * frames, (end - begin) * frames, 0.0F);
      for (std::int64_t band = 0; in_time && band < bands; ++band)
        std::fill_n(channel.data() + band * frames + begin, end - begin, 0.0F);
    });
  };
  return chain_of({.name = name, .random = true, .least_ndim = 2, .edit = edit});
}

}  // namespace

FunctionPtr mel_spectrogram(const MelOptions& options) {
  const auto plan = mel_plan("MelSpectrogram", options);
  const auto is_empty = [](const MelBand& band) { return band.weights.empty(); };
  if (const auto empty = std::ranges::count_if(plan->bands, is_empty); empty > 0) {
    warn(
        fmt::format("MelSpectrogram: {} of {} bands hold no frequency of the transform, and are "
                    "always 0. Lower n_mels or raise n_fft",
                    empty, options.n_mels));
  }
  Step step{.name = "MelSpectrogram", .rate = options.sample_rate};
  step.shape = [plan](Shape shape) {
    const std::int64_t length = std::exchange(shape.back(), plan->options.n_mels);
    shape.push_back(length == Step::kVaries ? length : plan->frames_in(length));
    return shape;
  };
  step.write = [plan](const Tensor& in, const Tensor& out) {
    const std::int64_t frames = out.shape().back();
    for_each_part(in, 1, [&](std::span<float> samples, std::size_t channel) {
      plan->compute(samples, std::ssize(samples), frames,
                    out.data<float>() + channel * plan->bands.size() * frames);
    });
  };
  step.wrong_rate = [own = options.sample_rate, once = WarnOnce()](int rate) {
    once(
        fmt::format("MelSpectrogram has sample_rate={0}, but got a sound of {1} Hz, so its bands "
                    "lie at other frequencies than it says. Use Decode(sample_rate={0})",
                    own, rate));
  };
  return chain_of(std::move(step));
}

FunctionPtr amplitude_to_db(Scale stype, std::optional<double> top_db) {
  require(top_db.value_or(0) >= 0, "AmplitudeToDB", "top_db must be at least 0");
  const float factor = stype == Scale::kPower ? 10 : 20;
  const auto range = static_cast<float>(top_db.value_or(vision::kEndless));
  const auto edit = [=](const Tensor& tensor, Rng& /*rng*/) {
    for_each_part(tensor, 3, [&](std::span<float> channels, std::size_t /*number*/) {
      to_logarithms(channels, factor, 0, range);
    });
  };
  return chain_of({.name = "AmplitudeToDB", .edit = edit});
}

FunctionPtr frequency_masking(int mask_param, bool iid_masks) {
  return masking("FrequencyMasking", false, mask_param, iid_masks, 1);
}

FunctionPtr time_masking(int mask_param, bool iid_masks, double p) {
  return masking("TimeMasking", true, mask_param, iid_masks, p);
}

FunctionPtr whisper_features(int n_mels) {
  static constexpr int kRate = 16000;
  static constexpr std::size_t kSamples = std::size_t{30} * kRate;
  static constexpr std::int64_t kFrames = 3000;
  const auto plan = mel_plan("WhisperFeatures", {.sample_rate = kRate,
                                                 .hop_length = kSamples / kFrames,
                                                 .n_mels = n_mels,
                                                 .slaney_norm = true,
                                                 .mel_scale = MelScale::kSlaney});
  Step step{.name = "WhisperFeatures", .rate = kRate};
  step.shape = [n_mels](Shape shape) {
    if (shape.size() == 1) shape.insert(shape.begin(), 1);
    const std::int64_t channels = std::exchange(shape[shape.size() - 2], n_mels);
    if (channels != 1 && channels != Step::kVaries) {
      throw DataError(fmt::format(
          "WhisperFeatures takes one channel, but got {}. Use Decode(mono=True)", channels));
    }
    shape.back() = kFrames;
    return shape;
  };
  step.write = [plan, once = WarnOnce()](const Tensor& in, const Tensor& out) {
    for_each_part(out, 2, [&](std::span<float> features, std::size_t number) {
      const auto length = static_cast<std::size_t>(in.shape().back());
      if (length > kSamples) {
        once(
            "WhisperFeatures keeps only the first 30 seconds of a longer sound, which then may "
            "not fit its transcript. Filter such sounds out, or put PadOrTrim(480000) before it");
      }
      plan->compute(in.values<float>().subspan(number * length, std::min(length, kSamples)),
                    kSamples, kFrames, features.data());
      to_logarithms(features, 0.25F, 1, 2);
    });
  };
  step.wrong_rate = [](int rate) {
    throw std::invalid_argument(fmt::format(
        "WhisperFeatures: it takes sound of {0} Hz, but got {1} Hz. Use Decode(sample_rate={0})",
        kRate, rate));
  };
  return chain_of(std::move(step));
}

}  // namespace feedline::audio
