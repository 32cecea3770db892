#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "libav.h"
#include "media/ffmpeg_module.h"
#include "tracks.h"

namespace feedline::io::media {
namespace {

thread_local Complaints* listener = nullptr;

}  // namespace

Complaints::Complaints() : outer_(std::exchange(listener, this)) {
  // Each time, since another library may have set its own.
  av_log_set_callback(log);
}

Complaints::~Complaints() { listener = outer_; }

void Complaints::log(void* context, int level, const char* format, va_list arguments) {
  if (listener == nullptr) return av_log_default_callback(context, level, format, arguments);
  // The higher bits are a colour.
  if ((level & 0xff) > AV_LOG_ERROR || listener->any()) return;
  std::array<char, 200> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  std::string& text = listener->first_ = line.data();
  text.erase(text.find_last_not_of(".\n ") + 1);
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
}

std::string Complaints::text(int code) const {
  if (any()) return first_;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> meaning{};
  av_strerror(code, meaning.data(), meaning.size());
  return meaning.data();
}

}  // namespace feedline::io::media

extern "C"
    [[gnu::visibility("default")]] const feedline::io::media::FfmpegModule feedline_ffmpeg_module{
        feedline::io::media::open_video, feedline::io::media::open_sound};
