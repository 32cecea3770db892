#include "media/open_video.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <variant>
#include <vector>

#include "media/seeking_decoder.h"

namespace feedline::io::media {
namespace {

constexpr double kLongSeconds = 30;

}  // namespace

OpenVideo::OpenVideo(const VideoSource& source, const VideoLimits& limits)
    : limits_(limits),
      bytes_(source),
      container_(examine(bytes_, false)),
      track_(ffmpeg_module().open_video(bytes_, container_)) {
  const VideoTrack::Facts& facts = track_->facts();
  check_frame_size(facts.width, facts.height, limits);
  // Elsewhere the packets' own times are at hand, or FFmpeg has only guessed.
  if (container_ == Container::kMatroska || container_ == Container::kFragments) {
    check_length(0, facts.duration, limits);
  }
  // A table does not show which of VP8's packets give a frame.
  const bool is_countable = facts.codec != Codec::kOther &&
                            (facts.codec != Codec::kVp8 || container_ != Container::kTable);
  try {
    if (container_ != Container::kOther && is_countable) {
      timeline_.emplace(packets_.emplace(*track_, container_), container_, limits);
    }
  } catch (const Untimed&) {
    // The full decoder takes over.
  }
  if (!timeline_) full_.emplace(bytes_, container_, limits);
}

bool OpenVideo::is_long() const {
  // A live recording does not state its length.
  return track_->facts().duration > kLongSeconds || track_->facts().duration == 0;
}

template <class Use>
auto OpenVideo::with_frames(const Use& use) {
  if (full_) return use(*full_);
  try {
    return use(*timeline_);
  } catch (const Untimed&) {
    // Neither is kept, since another clip might not have met the fault.
    is_spoiled_ = true;
    FullDecoder full(bytes_, container_, limits_);
    return use(full);
  }
}

void OpenVideo::decode(Timeline& /*video*/, std::span<const Located> wanted,
                       const PictureSink& take) {
  decode_by_seeking(*packets_, wanted, limits_, take);
}

void OpenVideo::decode(FullDecoder& video, const FrameNumbers& wanted, const PictureSink& take) {
  video.decode(wanted, take);
}

template <class Frames>
void OpenVideo::show(Frames& video, const FrameNumbers& clip, const FrameSink& take) {
  const auto number_at = [&](int place) { return clip[place]; };
  std::vector<int> places(clip.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, number_at);
  FrameNumbers distinct = clip;
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  std::vector<decltype(video.locate(0))> wanted;
  wanted.reserve(distinct.size());
  for (const std::int64_t number : distinct) wanted.push_back(video.locate(number));
  decode(video, wanted, [&](std::size_t index, const Picture& picture) {
    check_frame_size(picture.width, picture.height, limits_);
    const auto own = std::ranges::equal_range(places, distinct[index], {}, number_at);
    take(VideoFrame(picture), {own.begin(), own.end()});
  });
}

template <class Frames>
std::optional<double> OpenVideo::last_start_time(Frames& video, int frames,
                                                 const ClipOptions& options) const {
  constexpr double kPastAnyEnd = 1e6;
  if (!is_long()) return std::nullopt;
  const double first = video.time_of(0);
  const double duration = track_->facts().duration;
  double time = first + (duration > 0 ? duration : kPastAnyEnd);
  for (double back = 1;; time -= back, back *= 2) {
    auto&& tail = video.excerpt(time);
    const bool is_whole = time <= first;
    if (tail.has(0)) {
      if (tail.time_of(tail.frames() - 1) - first <= kLongSeconds) return std::nullopt;
      if (const auto start = last_start(tail, frames, options); start > 0)
        return tail.time_of(start);
      time = std::min(time, tail.time_of(0));
    }
    if (is_whole) return std::nullopt;
  }
}

template <class Frames>
bool OpenVideo::show_center(Frames& video, int frames, const ClipOptions& options,
                            const FrameSink& take) {
  const std::optional<double> last = last_start_time(video, frames, options);
  if (!last) return false;
  const double time = (video.time_of(0) + *last) / 2;
  auto&& rest = video.excerpt(time);
  const std::optional<FrameNumbers> clip = plan_clip_at(rest, time, frames, options);
  if (clip) show(rest, *clip, take);
  return clip.has_value();
}

template <class Frames>
bool OpenVideo::show_spread(Frames& video, int frames, const FrameSink& take) {
  constexpr double kNearSeconds = 2;  // reading on for so long costs less than a seek
  const std::optional<double> last = last_start_time(video, 1, {});
  if (!last) return false;
  const std::vector<double> times = spread_times(video, *last, track_->facts().rate, frames);
  std::vector<decltype(video.locate(0))> wanted;
  for (auto time = times.begin(); time != times.end();) {
    auto&& rest = video.excerpt(*time);
    if (!rest.has(0)) return false;
    std::int64_t frame = 0;
    do {
      frame = frame_by(rest, *time, frame);
      wanted.push_back(rest.locate(frame));
      ++time;
    } while (time != times.end() && *time - time[-1] < kNearSeconds);
  }
  if (std::ranges::adjacent_find(wanted) != wanted.end()) return false;
  decode(video, wanted, [&](std::size_t index, const Picture& picture) {
    check_frame_size(picture.width, picture.height, limits_);
    take(VideoFrame(picture), std::array{static_cast<int>(index)});
  });
  return true;
}

bool OpenVideo::read_at_random_time(int frames, const ClipOptions& options, Rng rng,
                                    const FrameSink& take) {
  constexpr int kTries = 8;
  const double duration = track_->facts().duration;
  if (!timeline_ || container_ == Container::kTable || duration == 0 || !is_long()) return false;
  try {
    for (int tries = 0; tries < kTries; ++tries) {
      const double time = packets_->seconds(packets_->first_key().time) + rng.uniform(0, duration);
      Timeline rest = timeline_->excerpt(time);
      if (const auto clip = plan_clip_at(rest, time, frames, options)) {
        show(rest, *clip, take);
        return true;
      }
    }
  } catch (const Untimed&) {
    // The caller counts the frames.
  }
  return false;
}

void OpenVideo::read_clip(int frames, const ClipOptions& options, Rng rng, const FrameSink& take) {
  const auto is = [&](ClipStart rule) { return options.start == decltype(options.start)(rule); };
  if (is(ClipStart::kRandom) && read_at_random_time(frames, options, Rng(rng()), take)) return;
  with_frames([&](auto& video) {
    if (is(ClipStart::kCenter) && show_center(video, frames, options, take)) return;
    if (is(ClipStart::kUniform) && show_spread(video, frames, take)) return;
    Rng own = rng;
    show(video, plan_clip(video, frames, options, own), take);
  });
}

VideoInfo OpenVideo::info() {
  return with_frames([&](auto& video) {
    VideoInfo info{.frames = video.frames(), .fps = track_->facts().rate};
    const auto frames = static_cast<double>(info.frames);
    const double seconds = video.end() - video.time_of(0);
    // The stated rate is the more exact, where rounding of the times explains the difference.
    const bool is_stated = std::abs(frames - info.fps * seconds) <= info.fps * 0.002;
    if (!is_stated && seconds > 0) info.fps = frames / seconds;
    // A file's header may give another size than its frames have.
    show(video, {0}, [&](const VideoFrame& frame, std::span<const int> /*places*/) {
      info.width = frame.width();
      info.height = frame.height();
    });
    return info;
  });
}

std::size_t OpenVideo::rest() noexcept {
  // An estimate of FFmpeg's own.
  constexpr std::size_t kOwnBytes = 128 << 10;
  constexpr std::size_t kBytesPerPacket = 64;
  bytes_.rest();
  track_->free_decoder();
  return kOwnBytes + track_->listed() * kBytesPerPacket +
         (full_ ? full_->footprint() : timeline_->footprint());
}

}  // namespace feedline::io::media
