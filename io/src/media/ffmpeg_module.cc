#include "media/ffmpeg_module.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/io/internal/libraries.h"

namespace feedline::io::media {
namespace {

const FfmpegModule& load_ffmpeg() {
  void* library = load_beside(load_ffmpeg, "libfeedline_ffmpeg.so");
  const void* module = library != nullptr ? dlsym(library, "feedline_ffmpeg_module") : nullptr;
  if (module != nullptr) return *static_cast<const FfmpegModule*>(module);
  throw DataError(
      fmt::format("video and AAC need Feedline's FFmpeg module, which cannot be loaded ({}). "
                  "Install FFmpeg (sudo apt-get install libavcodec-dev libavformat-dev "
                  "libswscale-dev). If Feedline was built without it, or for another release of "
                  "it, then install Feedline again from source",
                  dlerror()))
      .unskippable();
}

}  // namespace

const FfmpegModule& ffmpeg_module() {
  static const FfmpegModule& module = load_ffmpeg();
  return module;
}

}  // namespace feedline::io::media
