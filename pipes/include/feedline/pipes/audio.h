#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/io/audio_options.h"
#include "feedline/pipes/function.h"

/// Transforms of sound for `map`, with torchaudio's arguments and sampling rules. A sound is a
/// float32 tensor of shape (channels, samples), and a spectrogram one of (channels, bands, frames).
/// Transforms that follow each other run as one, which decodes only what a crop needs and gives the
/// same bits. All are thread-safe, and each factory throws `std::invalid_argument` for a bad
/// argument.
namespace feedline::audio {

using DecodeOptions = io::AudioOptions;
using Info = io::AudioInfo;

/// What lies beyond a sound's ends, for the frames that reach there.
enum class PadMode : std::uint8_t {
  kReflect,    ///< 3 2 | 1 2 3
  kConstant,   ///< 0 0 | 1 2 3
  kReplicate,  ///< 1 1 | 1 2 3
  kCircular,   ///< 2 3 | 1 2 3
};

/// What the Fourier transform is divided by the root of.
enum class Normalization : std::uint8_t { kNone, kWindow, kFrameLength };

enum class MelScale : std::uint8_t { kHtk, kSlaney };

struct MelOptions {
  int sample_rate = 16000;
  int n_fft = 400;
  std::optional<int> win_length{};  ///< by default, `n_fft`
  std::optional<int> hop_length{};  ///< by default, half of `win_length`
  double f_min = 0;
  std::optional<double> f_max{};  ///< by default, half of `sample_rate`
  int pad = 0;                    ///< zeros at both ends
  int n_mels = 128;
  std::vector<float> window{};  ///< `win_length` weights. By default, the periodic Hann window
  double power = 2;
  Normalization normalized = Normalization::kNone;
  bool center = true;
  PadMode pad_mode = PadMode::kReflect;
  bool slaney_norm = false;  ///< whether each band is divided by its width
  MelScale mel_scale = MelScale::kHtk;
};

enum class Scale : std::uint8_t { kPower, kMagnitude };

/// From a file to a sound. It takes bytes, a path, a URL, or Hugging Face's {"bytes", "path"}. A
/// bad file is a DataError.
FunctionPtr decode(const DecodeOptions& options = {});

/// The rate, channels and length of what `decode` takes, as the file stores them.
Info info(const Value& file);

/// `samples` in a row, from a random place. A shorter sound gets zeros at its end.
FunctionPtr random_crop(std::int64_t samples);

/// The first `samples`. A shorter sound gets zeros at its end.
FunctionPtr pad_or_trim(std::int64_t samples);

FunctionPtr mel_spectrogram(const MelOptions& options = {});

/// With `top_db`, no value is further than that below the spectrogram's greatest.
FunctionPtr amplitude_to_db(Scale stype = Scale::kPower, std::optional<double> top_db = {});

/// Each sets fewer than `mask_param` neighbouring bands, or frames, to 0. With `iid_masks`, each
/// channel has a mask of its own. At most the share `p` of the frames is masked.
FunctionPtr frequency_masking(int mask_param, bool iid_masks = false);
FunctionPtr time_masking(int mask_param, bool iid_masks = false, double p = 1);

/// What Whisper takes, of shape (n_mels, 3000), from the first 30 seconds of one channel at 16 kHz.
FunctionPtr whisper_features(int n_mels = 80);

}  // namespace feedline::audio
