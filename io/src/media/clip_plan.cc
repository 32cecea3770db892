#include "media/clip_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <variant>

#include "feedline/core/errors.h"

namespace feedline::io::media {
namespace {

/// Matroska rounds times to a millisecond, so a frame may seem that much later than it is.
constexpr double kTimeSlack = 0.00101;

/// The last frame from `frame` on that has come by `time`, or nothing if the video is over by then.
std::optional<std::int64_t> frame_at(FrameTimes& video, double time, std::int64_t frame) {
  frame = frame_by(video, time, frame);
  return video.has(frame + 1) || time + kTimeSlack < video.end() ? std::optional(frame)
                                                                 : std::nullopt;
}

class Planner {
 public:
  Planner(FrameTimes& video, int frames, const ClipOptions& options)
      : video_(video), frames_(frames), options_(options) {}

  /// As many of the clip's frames as the video has.
  FrameNumbers from(std::int64_t start) const {
    FrameNumbers numbers{start};
    const double origin = options_.fps ? video_.time_of(start) : 0;
    for (int place = 1; place < frames_; ++place) {
      std::optional<std::int64_t> next = numbers.back() + options_.stride;
      if (options_.fps) next = frame_at(video_, origin + delay(place), numbers.back());
      if (!next || !video_.has(*next)) break;
      numbers.push_back(*next);
    }
    return numbers;
  }

  /// The last start from which the clip fits, or 0 if there is none.
  std::int64_t last_start() const {
    std::int64_t start = video_.frames() - 1;
    if (!options_.fps) return std::max<std::int64_t>(start - (frames_ - 1) * options_.stride, 0);
    const double end = video_.end();
    while (start > 0 && video_.time_of(start) + delay(frames_ - 1) + kTimeSlack >= end) --start;
    return start;
  }

  /// As `numpy.linspace(0, last, frames).round()`, but one frame alone is the middle one.
  FrameNumbers spread() const {
    const std::int64_t last = video_.frames() - 1;
    if (frames_ == 1) return {last / 2};
    if (last + 1 < frames_) return from(0);
    const double step = static_cast<double>(last) / (frames_ - 1);
    FrameNumbers numbers(frames_);
    for (int place = 0; place < frames_; ++place) numbers[place] = std::llrint(place * step);
    return numbers;
  }

  FrameNumbers padded(FrameNumbers numbers) const {
    if (std::ssize(numbers) == frames_) return numbers;
    if (options_.pad == ClipPadding::kNone) refuse_short(numbers[0]);
    const std::int64_t count = video_.frames();
    if (options_.pad == ClipPadding::kLast) numbers.resize(frames_, count - 1);
    for (auto place = static_cast<int>(numbers.size()); place < frames_; ++place) {
      numbers.push_back(options_.fps ? looped(numbers[0], delay(place))
                                     : (numbers.back() + options_.stride) % count);
    }
    return numbers;
  }

 private:
  double delay(int place) const {
    return static_cast<double>(place * options_.stride) / *options_.fps;
  }

  std::int64_t looped(std::int64_t start, double delay) const {
    const double first = video_.time_of(0);
    const double length = video_.end() - first;
    if (length <= 0) return 0;
    const double within = std::fmod(video_.time_of(start) - first + delay, length);
    return frame_at(video_, first + within, 0).value_or(0);
  }

  [[noreturn]] void refuse_short(std::int64_t start) const {
    const std::string lengths =
        options_.fps ? fmt::format("lasts {:.2f} s, and the clip needs over {:.2f} s",
                                   video_.end() - video_.time_of(0), delay(frames_ - 1))
                     : fmt::format("has {} frames, and the clip needs {}", video_.frames(),
                                   (frames_ - 1) * options_.stride + 1);
    throw DataError(
        fmt::format("the video is too short: it {}{}. Give pad=\"last\" or pad=\"loop\" to fill "
                    "the clip",
                    lengths, start > 0 ? fmt::format(" from frame {} on", start) : ""));
  }

  FrameTimes& video_;
  int frames_;
  const ClipOptions& options_;
};

}  // namespace

std::int64_t frame_by(FrameTimes& video, double time, std::int64_t frame) {
  for (; video.has(frame + 1); ++frame) {
    const double next = video.time_of(frame + 1);
    // A fast camera's frames are closer together than the slack.
    if (next > time && next - time > std::min(kTimeSlack, (next - video.time_of(frame)) / 3)) break;
  }
  return frame;
}

std::int64_t last_start(FrameTimes& video, int frames, const ClipOptions& options) {
  return Planner(video, frames, options).last_start();
}

std::vector<double> spread_times(FrameTimes& video, double last, double rate, int frames) {
  const double first = video.time_of(0);
  if (frames == 1) return {(first + last) / 2};
  const double steps = std::round((last - first) * rate);
  const bool keeps_rate =
      steps > 0 && video.has(1) && std::abs(video.time_of(1) - first - 1 / rate) <= kTimeSlack;
  std::vector<double> times(frames);
  for (int place = 0; place < frames; ++place) {
    // The middle of a frame's time on show is safe from the rounding of its start.
    const double share = keeps_rate ? (std::rint(place * (steps / (frames - 1))) + 0.5) / steps
                                    : static_cast<double>(place) / (frames - 1);
    times[place] = first + share * (last - first);
  }
  return times;
}

FrameNumbers plan_clip(FrameTimes& video, int frames, const ClipOptions& options, Rng& rng) {
  const Planner planner(video, frames, options);
  if (const auto* start = std::get_if<std::int64_t>(&options.start)) {
    if (video.has(*start)) return planner.padded(planner.from(*start));
    throw DataError(fmt::format("the video is too short: it has {} frames, and start is {}",
                                video.frames(), *start));
  }
  const ClipStart rule = std::get<ClipStart>(options.start);
  if (rule == ClipStart::kUniform) return planner.padded(planner.spread());
  const std::int64_t last = planner.last_start();
  const auto start =
      rule == ClipStart::kCenter ? last / 2 : static_cast<std::int64_t>(rng.below(last + 1));
  return planner.padded(planner.from(start));
}

std::optional<FrameNumbers> plan_clip_at(FrameTimes& video, double time, int frames,
                                         const ClipOptions& options) {
  const std::optional<std::int64_t> start = video.has(0) ? frame_at(video, time, 0) : std::nullopt;
  if (!start) return std::nullopt;
  FrameNumbers numbers = Planner(video, frames, options).from(*start);
  return std::ssize(numbers) == frames ? std::optional(std::move(numbers)) : std::nullopt;
}

}  // namespace feedline::io::media
