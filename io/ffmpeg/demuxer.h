#pragma once

#include <cstdint>
#include <exception>

#include "libav.h"
#include "media/container.h"
#include "media/media_bytes.h"

namespace feedline::io::media {

/// The packets of one stream. FFmpeg gets `bytes` and no way to open anything else. Methods throw
/// DataError, or whatever reading the bytes threw.
class Demuxer {
 public:
  Demuxer(MediaBytes& bytes, Container container, AVMediaType type);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer() = default;

  const AVFormatContext& format() const { return *format_; }
  AVStream& stream() const { return *stream_; }

  /// The next packet, which lasts until the next call, or null at the end. Without `data`, a
  /// Container::kTable is not read, and the packet's data means nothing.
  AVPacket* read(bool data = true);

  void seek(std::int64_t time);

 private:
  static int on_read(void* self, std::uint8_t* out, int size) noexcept;
  static std::int64_t on_seek(void* self, std::int64_t offset, int whence) noexcept;

  void open();
  void choose_stream(AVMediaType type);
  void rethrow_failure();

  MediaBytes& bytes_;
  Container container_;
  std::uint64_t offset_ = 0;
  bool blank_ = false;
  std::exception_ptr failure_;
  Owned<AVIOContext> input_;
  Owned<AVFormatContext> format_;
  Owned<AVPacket> packet_ = owned(av_packet_alloc());
  AVStream* stream_ = nullptr;
};

}  // namespace feedline::io::media
