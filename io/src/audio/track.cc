// AAC, and the sound of a video, through the FFmpeg module. That decodes only from the start.

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "audio/sound_codec.h"
#include "media/ffmpeg_module.h"

namespace feedline::io {
namespace {

class TrackCodec final : public SoundCodec {
 public:
  /// Decodes until the length is known. It keeps the first few minutes, so that most files are
  /// decoded only once.
  TrackCodec(MediaBytes bytes, double max_seconds) : bytes_(std::move(bytes)) {
    constexpr std::int64_t kMostKept = std::int64_t{1} << 23U;
    const media::FfmpegModule& module = media::ffmpeg_module();
    bytes_.widen();  // FFmpeg passes over tags itself.
    const media::Container container = media::examine(bytes_);
    track_ = module.open_sound(bytes_, container);
    std::optional<std::int64_t> listed;
    while (!listed) {
      const std::span<const float> piece = track_->read();
      if (piece.empty()) break;
      if (std::ssize(kept_) < kMostKept) kept_.insert(kept_.end(), piece.begin(), piece.end());
      info_ = track_->found();
      if (static_cast<double>(info_.samples) / info_.sample_rate > max_seconds) break;
      listed = track_->listed_samples();
    }
    if (std::ssize(kept_) < info_.samples * info_.channels) {
      kept_ = std::vector<float>();
      track_ = module.open_sound(bytes_, container);
    }
    unread_ = kept_;
    info_.samples = listed.value_or(info_.samples);
  }

 private:
  std::int64_t next(std::int64_t count, float* out) override {
    const std::int64_t wanted = count * info_.channels;
    std::int64_t done = 0;
    while (done < wanted) {
      if (unread_.empty()) unread_ = track_->read();
      if (unread_.empty()) break;
      const std::int64_t taken = std::min<std::int64_t>(wanted - done, std::ssize(unread_));
      std::copy_n(unread_.begin(), taken, out + done);
      unread_ = unread_.subspan(taken);
      done += taken;
    }
    return done / info_.channels;
  }

  MediaBytes bytes_;
  std::unique_ptr<media::SoundTrack> track_;
  std::vector<float> kept_;
  std::span<const float> unread_;
};

}  // namespace

SoundCodecPtr track_codec(MediaBytes bytes, double max_seconds) {
  return std::make_unique<TrackCodec>(std::move(bytes), max_seconds);
}

}  // namespace feedline::io
