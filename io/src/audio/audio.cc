#include "feedline/io/internal/audio.h"

#include <fmt/core.h>

#include <algorithm>

#include "audio/resample.h"
#include "audio/sound_codec.h"
#include "feedline/io/internal/scratch.h"

namespace feedline::io {
namespace {

/// Takes each `step`th sample of `in`.
void copy_channel(const float* in, std::int64_t step, std::int64_t count, float* out) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = in[i * step];
}

void average_channels(const float* in, std::int64_t channels, std::int64_t count, float* out) {
  if (channels == 2) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = (in[2 * i] + in[2 * i + 1]) / 2;
    return;
  }
  copy_channel(in, channels, count, out);
  for (std::int64_t channel = 1; channel < channels; ++channel) {
    for (std::int64_t i = 0; i < count; ++i) out[i] += in[i * channels + channel];
  }
  for (std::int64_t i = 0; i < count; ++i) out[i] /= static_cast<float>(channels);
}

}  // namespace

EncodedAudio::EncodedAudio(const Source& source, const AudioOptions& options)
    : codec_(open_sound(source, options)), info_(codec_->info()) {
  if (info_.sample_rate < 1 || info_.channels < 1)
    throw damaged_sound("sound", "it has no sample rate or no channels");
  const double seconds = static_cast<double>(info_.samples) / info_.sample_rate;
  if (seconds > options.max_duration) {
    throw DataError(fmt::format("the sound lasts {:.6g} seconds or more, but max_duration is {}",
                                seconds, options.max_duration));
  }
  if (options.mono) info_.channels = 1;
  if (options.sample_rate) {
    info_.samples = Resampler(info_, *options.sample_rate).samples();
    info_.sample_rate = *options.sample_rate;
  }
  if (info_.samples > options.max_samples / info_.channels) {
    throw DataError(fmt::format("the sound has {} x {} samples, but max_samples is {}",
                                info_.channels, info_.samples, options.max_samples));
  }
}

EncodedAudio::~EncodedAudio() = default;

void EncodedAudio::require_whole() { codec_->require_end(); }

void EncodedAudio::decode(std::int64_t first, std::int64_t count, float* out, std::size_t stride) {
  if (first + count < info_.samples) require_whole();
  if (count == 0) return;
  const AudioInfo& stored = codec_->info();
  const SampleRange wanted{first, first + count};
  const auto read = [&](SampleRange range, float* into, std::size_t step) {
    read_mixed(range.begin, range.end - range.begin, into, step);
  };
  if (stored.sample_rate == info_.sample_rate) return read(wanted, out, stride);
  const Resampler resampler({stored.sample_rate, info_.channels, stored.samples},
                            info_.sample_rate);
  resampler.write(wanted, read, out, stride);
}

void EncodedAudio::read_mixed(std::int64_t first, std::int64_t count, float* out,
                              std::size_t stride) {
  const std::int64_t channels = codec_->info().channels;
  const std::int64_t at_once = std::max<std::int64_t>(16384 / channels, 1);
  const Scratch block(channels == 1 ? 0 : at_once * channels * sizeof(float));
  for (std::int64_t done = 0; done < count; done += at_once) {
    const std::int64_t taken = std::min(at_once, count - done);
    codec_->read(first + done, taken, channels == 1 ? out + done : block.as<float>());
    if (channels == 1) continue;
    if (info_.channels == 1) {
      average_channels(block.as<float>(), channels, taken, out + done);
      continue;
    }
    for (std::int64_t channel = 0; channel < channels; ++channel)
      copy_channel(block.as<float>() + channel, channels, taken, out + channel * stride + done);
  }
}

}  // namespace feedline::io
