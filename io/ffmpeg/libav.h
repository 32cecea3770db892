#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <new>
#include <string>

namespace feedline::io::media {

struct FreeLibav {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFormatContext* format) const { avformat_close_input(&format); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
  void operator()(AVIOContext* input) const {
    av_freep(static_cast<void*>(&input->buffer));
    avio_context_free(&input);
  }
};

template <class T>
using Owned = std::unique_ptr<T, FreeLibav>;

/// Takes what one of FFmpeg's functions has allocated.
template <class T>
Owned<T> owned(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Owned<T>(allocated);
}

/// While it exists, what FFmpeg logs on this thread is not printed, and its first error is kept.
/// Others in the process who use FFmpeg get their messages as before.
class Complaints {
 public:
  Complaints();
  ~Complaints();
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;

  bool any() const { return !first_.empty(); }

  /// The first error, or else the meaning of `code`.
  std::string text(int code) const;

 private:
  static void log(void* context, int level, const char* format, va_list arguments);

  std::string first_;
  Complaints* outer_;
};

}  // namespace feedline::io::media
