// Decoding and crops.

#include <limits>
#include <memory>
#include <utility>

#include "audio/chain.h"
#include "feedline/io/internal/audio.h"
#include "feedline/pipes/audio.h"
#include "vision/arguments.h"
#include "vision/media_input.h"

namespace feedline::audio {
namespace {

using vision::require;
using vision::require_within;

FunctionPtr crop(Step step, std::int64_t samples) {
  require_within(samples, 1, std::int64_t{1} << 32U, step.name, "samples");
  step.shape = [samples](Shape shape) {
    shape.back() = samples;
    return shape;
  };
  return chain_of(std::move(step));
}

}  // namespace

FunctionPtr decode(const DecodeOptions& options) {
  require_within(options.sample_rate.value_or(1), 1, 10'000'000, "Decode", "sample_rate");
  require(options.max_duration > 0, "Decode", "max_duration must be above 0");
  require(options.max_samples > 0, "Decode", "max_samples must be above 0");
  return std::make_shared<Chain>("Decode", std::vector<Step>(), Decoding{options});
}

Info info(const Value& file) {
  const DecodeOptions unlimited{.mono = false,
                                .max_duration = std::numeric_limits<double>::infinity(),
                                .max_samples = std::numeric_limits<std::int64_t>::max()};
  Info found;
  vision::with_media(file, io::FileTree(""), "audio.info", "sound",
                     [&](const io::EncodedAudio::Source& source) {
                       io::EncodedAudio sound(source, unlimited);
                       sound.require_whole();
                       found = sound.info();
                     });
  return found;
}

FunctionPtr random_crop(std::int64_t samples) {
  const auto start = [samples](std::int64_t length, Rng& rng) {
    return length > samples ? static_cast<std::int64_t>(rng.below(length - samples + 1)) : 0;
  };
  return crop({.name = "RandomCrop", .random = true, .start = start}, samples);
}

FunctionPtr pad_or_trim(std::int64_t samples) {
  return crop({.name = "PadOrTrim", .start = [](std::int64_t, Rng&) { return 0; }}, samples);
}

}  // namespace feedline::audio
