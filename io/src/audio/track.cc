// AAC, and the sound of a video, through the FFmpeg module. That decodes only from the start.

#include <algorithm>
#include <utility>
#include <vector>

#include "audio/sound_codec.h"
#include "feedline/io/internal/interrupt.h"
#include "media/ffmpeg_module.h"

namespace feedline::io {
namespace {

class TrackCodec final : public SoundCodec {
 public:
  TrackCodec(SoundBytes bytes, double max_seconds)
      : module_(media::ffmpeg_module()),
        bytes_(std::move(bytes)),
        container_(media::examine(bytes_.whole_file())) {
    if (container_ == media::Container::kTable) {
      const SoundTrackInfo track = module_.sound_info(bytes_.whole_file(), container_);
      info_ = {track.sample_rate, track.channels, track.samples};
    } else {
      count_samples(max_seconds);
    }
  }

  void expect(SampleRange range) override {
    const std::int64_t channels = info_.channels;
    if (range.end * channels <= std::ssize(held_)) return;
    held_.clear();
    held_.reserve((range.end - range.begin) * channels);
    held_from_ = range.begin;
    std::int64_t passed = 0;
    decode([&](const SoundPiece& piece) {
      const auto place = [&](std::int64_t sample) {
        return piece.samples.begin() +
               std::clamp<std::int64_t>(sample * channels - passed, 0, std::ssize(piece.samples));
      };
      held_.insert(held_.end(), place(range.begin), place(range.end));
      passed += std::ssize(piece.samples);
      return passed < range.end * channels;
    });
  }

 private:
  void decode(const SoundSink& take) {
    module_.decode_sound(bytes_.whole_file(), container_, [&](const SoundPiece& piece) {
      check_interrupt();
      return take(piece);
    });
  }

  /// Keeps the first few minutes, so that most files are decoded only once.
  void count_samples(double max_seconds) {
    constexpr std::size_t kMostKept = std::size_t{1} << 23U;
    decode([&](const SoundPiece& piece) {
      if (held_.size() < kMostKept)
        held_.insert(held_.end(), piece.samples.begin(), piece.samples.end());
      info_ = {piece.sample_rate, piece.channels,
               info_.samples + std::ssize(piece.samples) / piece.channels};
      return static_cast<double>(info_.samples) <= max_seconds * info_.sample_rate;
    });
  }

  bool seek(std::int64_t sample) override {
    next_ = sample;
    return true;
  }

  std::int64_t next(std::int64_t count, float* out) override {
    const std::int64_t channels = info_.channels;
    const std::int64_t first = next_ - held_from_;
    count = std::min(count, std::ssize(held_) / channels - first);
    if (count <= 0) return 0;
    std::copy_n(held_.begin() + first * channels, count * channels, out);
    next_ += count;
    return count;
  }

  const media::FfmpegModule& module_;
  SoundBytes bytes_;
  media::Container container_;
  std::vector<float> held_;
  std::int64_t held_from_ = 0;
  std::int64_t next_ = 0;
};

}  // namespace

SoundCodecPtr track_codec(SoundBytes bytes, double max_seconds) {
  return std::make_unique<TrackCodec>(std::move(bytes), max_seconds);
}

}  // namespace feedline::io
