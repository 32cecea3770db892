#include "feedline/pipes/audio.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"
#include "file_arguments.h"

namespace feedline::python {
namespace {

FunctionPtr make_mel_spectrogram(int sample_rate, int n_fft, std::optional<int> win_length,
                                 std::optional<int> hop_length, double f_min,
                                 std::optional<double> f_max, int pad, int n_mels,
                                 const std::vector<float>& window, double power, int normalized,
                                 bool center, int pad_mode, bool slaney_norm, int mel_scale) {
  return audio::mel_spectrogram(
      {sample_rate, n_fft, win_length, hop_length, f_min, f_max, pad, n_mels, window, power,
       static_cast<audio::Normalization>(normalized), center, static_cast<audio::PadMode>(pad_mode),
       slaney_norm, static_cast<audio::MelScale>(mel_scale)});
}

Value sound_info(const Value& file) {
  const audio::Info info = audio::info(file);
  return Dict{
      {"sample_rate", info.sample_rate}, {"channels", info.channels}, {"samples", info.samples}};
}

const Binding audio_binding([](nb::module_& module) {
  module.def("audio_decode",
             [](std::optional<int> rate, bool mono, double seconds, std::int64_t samples) {
               return audio::decode({rate, mono, seconds, samples});
             });
  module.def("audio_info", sound_info, nb::arg("file").none(),
             nb::call_guard<InterruptibleSearch>());
  module.def("audio_random_crop", audio::random_crop);
  module.def("audio_pad_or_trim", audio::pad_or_trim);
  module.def("audio_mel_spectrogram", make_mel_spectrogram);
  module.def("audio_amplitude_to_db", [](bool is_power, std::optional<double> top_db) {
    return audio::amplitude_to_db(is_power ? audio::Scale::kPower : audio::Scale::kMagnitude,
                                  top_db);
  });
  module.def("audio_frequency_masking", audio::frequency_masking);
  module.def("audio_time_masking", audio::time_masking);
  module.def("audio_whisper_features", audio::whisper_features);
});

}  // namespace
}  // namespace feedline::python
