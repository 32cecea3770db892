#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <string>
#include <vector>

#include "feedline/pipes/audio.h"
#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"

namespace feedline::audio {
namespace {

/// An AU file of noise, with one channel of 16 bits at 16 kHz.
Value noise_file(std::size_t samples, Rng& rng) {
  using namespace std::string_literals;
  std::string file = ".snd\0\0\0\x18\xff\xff\xff\xff\0\0\0\3\0\0\x3e\x80\0\0\0\1"s;
  for (std::size_t i = 0; i < 2 * samples; ++i) file += static_cast<char>(rng());
  return Buffer::copy_of(file);
}

TEST(SoundKernels, GiveTheSameBitsOnEveryInstructionSet) {
  Rng rng(1);
  const Value file = noise_file(3000, rng);
  const Call::Setting setting;
  for (const int n_fft : {64, 77, 400, 90, 2, 135}) {
    const FunctionPtr chain = vision::compose(
        {decode(),
         mel_spectrogram({.n_fft = n_fft, .n_mels = n_fft / 9 + 1, .power = 2.0 - n_fft % 3 * 0.5}),
         amplitude_to_db(Scale::kPower, 20)});
    Call call(setting, 0);
    const Value expected = chain->apply(file, call);
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(chain->apply(file, call), expected) << n_fft << " on " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(SoundChains, WriteStraightIntoTheirRow) {
  Rng rng(2);
  const Value file = noise_file(3000, rng);
  EXPECT_EQ(info(file), (Info{16000, 1, 3000}));
  const std::vector<std::vector<Callable>> chains{
      {decode(), pad_or_trim(4000)},
      {decode({.sample_rate = 8000}), random_crop(500), amplitude_to_db()},
      {decode(), random_crop(900), mel_spectrogram({.n_mels = 20}), time_masking(3)},
      {decode(), whisper_features()}};
  for (const std::vector<Callable>& steps : chains) {
    const FunctionPtr chain = vision::compose(steps);
    ASSERT_EQ(chain->traits().outputs.size(), 1U) << chain->traits().name;
    const TensorSpec& spec = chain->traits().outputs[0].spec;
    const std::vector<OutputSlot> slots{{Tensor::empty(spec.dtype, spec.shape)}};
    const Call::Setting setting;
    Call call(setting, 0, slots);
    EXPECT_EQ(chain->apply(file, call).as_tensor().data<float>(), slots[0].tensor.data<float>());
  }
  EXPECT_TRUE(vision::compose({decode({.mono = false}), pad_or_trim(9)})->traits().outputs.empty());
}

}  // namespace
}  // namespace feedline::audio
