// Videos: the outline of their files, the choice of packets, and the conversion of frames.

#include "feedline/io/internal/video.h"

#include <algorithm>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/io/internal/audio.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

constexpr io::VideoLimits kSmallVideos{.max_pixels = 1 << 14, .max_frames = 200};

void read_any_clip(std::string_view input, int frames, const io::ClipOptions& options) {
  std::vector<bool> filled(frames);
  io::read_clip(input, frames, options, Rng(input.size()),
                [&](const io::VideoFrame& frame, std::span<const int> places) {
                  const int area = frame.height() * frame.width();
                  require(area > 0 && area <= kSmallVideos.max_pixels,
                          "a frame is within the limit");
                  std::vector<std::uint8_t> pixels(std::size_t{3} * area);
                  frame.read({0, 0, frame.height(), frame.width()}, pixels.data());
                  for (const int place : places) filled.at(place) = true;
                });
  require(std::ranges::count(filled, false) == 0, "every place of a clip gets a frame");
}

bool run_video(std::string_view input) {
  try {
    const io::VideoInfo info = io::video_info(input, kSmallVideos);
    require(info.frames > 0 && info.frames <= kSmallVideos.max_frames,
            "a video is within the limit");
    read_any_clip(input, 3, {.stride = 2, .pad = io::ClipPadding::kLast, .limits = kSmallVideos});
    read_any_clip(input, 4,
                  {.fps = 2,
                   .start = info.frames - 1,
                   .pad = io::ClipPadding::kLoop,
                   .limits = kSmallVideos});
    return true;
  } catch (const DataError& error) {
    require(error.skippable(), "a bad video can be skipped");
    return false;
  }
}

bool run_sound_track(std::string_view input) {
  try {
    io::EncodedAudio sound(input, {.max_duration = 20, .max_samples = 1'000'000});
    std::vector<float> samples(sound.info().samples);
    sound.decode(0, sound.info().samples, samples.data(), samples.size());
    return true;
  } catch (const DataError& error) {
    require(error.skippable(), "a bad sound track can be skipped");
    return false;
  }
}

const Target kVideo("video", run_video, [] { return fixtures_in("videos"); });
const Target kSoundTrack("sound_track", run_sound_track,
                         [] { return fixtures_in("videos", "sound"); });
const Target kRawSound("raw_sound", run_sound_track, [] { return fixtures_in("raw_sounds"); });

}  // namespace
}  // namespace feedline::fuzz
