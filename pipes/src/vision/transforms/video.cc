#include "feedline/pipes/video.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "vision/arguments.h"
#include "vision/media_input.h"
#include "vision/transform.h"

namespace feedline::video {
namespace {

using vision::require;

void require_limits(const Limits& limits, std::string_view name) {
  require(limits.max_pixels > 0, name, "max_pixels must be positive");
  require(limits.max_frames > 0, name, "max_frames must be positive");
  require(limits.max_duration > 0, name, "max_duration must be positive");
}

}  // namespace

FunctionPtr decode(int frames, const DecodeOptions& options) {
  constexpr const char* kName = "video.Decode";
  require(frames > 0 && frames <= 1 << 20, kName, "frames must be from 1 to 2**20");
  require(options.stride > 0 && options.stride <= 1 << 30, kName, "stride must be from 1 to 2**30");
  require(!options.fps || (std::isnormal(*options.fps) && *options.fps > 0), kName,
          "fps must be positive");
  if (const auto* number = std::get_if<std::int64_t>(&options.start)) {
    require(*number >= 0, kName, "start must not be negative");
  } else if (std::get<Start>(options.start) == Start::kUniform) {
    require(options.stride == 1 && !options.fps, kName,
            "start=\"uniform\" spreads the frames over the whole video, so give no stride or fps");
  }
  require_limits(options.limits, kName);
  io::require_ffmpeg();
  return std::make_shared<vision::Transform>(kName, std::vector<vision::Step>(),
                                             vision::ClipDecoding{frames, options});
}

Info info(const Value& video, const Limits& limits) {
  constexpr const char* kName = "video.info";
  require_limits(limits, kName);
  Info found;
  vision::with_media(video, io::FileTree(""), kName, "video", [&](const io::VideoSource& source) {
    found = io::video_info(source, limits);
  });
  return found;
}

}  // namespace feedline::video
