// Sound files of each format.

#include "feedline/io/internal/audio.h"

#include <sndfile.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/io/internal/descriptor.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

/// The first byte chooses the options and the part.
bool run_audio(std::string_view input) {
  const unsigned choice = take_byte(input);
  io::AudioOptions options{.mono = (choice & 1U) != 0, .max_duration = 20, .max_samples = 200'000};
  if ((choice & 2U) != 0) options.sample_rate = 11025;
  try {
    io::EncodedAudio file(input, options);
    const auto [rate, channels, samples] = file.info();
    std::vector<float> whole(channels * samples + 1);
    file.decode(0, samples, whole.data(), samples);

    const std::int64_t first = samples * (choice >> 2U) / 64;
    const std::int64_t count = (samples - first) / 2;
    std::vector<float> part(channels * count + 1);
    io::EncodedAudio(input, options).decode(first, count, part.data(), count);
    for (int channel = 0; channel < channels; ++channel) {
      require(std::memcmp(&part[channel * count], &whole[channel * samples + first],
                          count * sizeof(float)) == 0,
              "a part of a sound has the bits that it has in the whole");
    }
    return true;
  } catch (const DataError&) {
    return false;
  }
}

std::string sound_file(int format, int channels) {
  const io::Descriptor memory(memfd_create("sound", MFD_CLOEXEC));
  SF_INFO header{};
  header.samplerate = 8000;
  header.channels = channels;
  header.format = format;
  std::vector<float> samples(5000);
  for (std::size_t i = 0; i < samples.size(); ++i)
    samples[i] = std::sin(static_cast<float>(i) / 9) / 2;
  SNDFILE* file = sf_open_fd(memory.get(), SFM_WRITE, &header, SF_FALSE);
  sf_write_float(file, samples.data(), std::ssize(samples));
  sf_close(file);
  std::string bytes(lseek(memory.get(), 0, SEEK_END), '\0');
  require(pread(memory.get(), bytes.data(), bytes.size(), 0) > 0, "libsndfile writes each seed");
  return bytes;
}

Seeds audio_seeds() {
  std::vector<int> formats{SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
                           SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III,
                           SF_FORMAT_WAV | SF_FORMAT_IMA_ADPCM};
  for (const int container : {SF_FORMAT_WAV, SF_FORMAT_FLAC, SF_FORMAT_RF64, SF_FORMAT_W64,
                              SF_FORMAT_AIFF, SF_FORMAT_CAF, SF_FORMAT_AU, SF_FORMAT_NIST}) {
    formats.push_back(container | SF_FORMAT_PCM_16);
  }
  Seeds seeds;
  for (const int format : formats) {
    const auto number = static_cast<int>(seeds.size());
    seeds.push_back(static_cast<char>(23 * number) + sound_file(format, 1 + number % 2));
  }
  return seeds;
}

const Target kAudio("audio", run_audio, audio_seeds);

}  // namespace
}  // namespace feedline::fuzz
