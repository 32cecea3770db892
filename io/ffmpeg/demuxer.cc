#include "demuxer.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::io::media {
namespace {

/// The formats that hold their own data. Playlists, `concat` and the like name other files.
constexpr const char* kOtherFormats =
    "aac,ac3,amr,asf,avi,eac3,flv,gif,ivf,mov,mp3,mpeg,mpegts,mpegvideo,ogg,yuv4mpegpipe";

const char* formats_of(Container container) {
  if (container == Container::kOther) return kOtherFormats;
  return container == Container::kMatroska ? "matroska" : "mov";
}

int refuse_to_open(AVFormatContext* /*format*/, AVIOContext** /*opened*/, const char* /*url*/,
                   int /*flags*/, AVDictionary** /*options*/) {
  return AVERROR(EPERM);
}

/// When the furthest fragment that has been read starts, unless that is the first.
std::optional<std::int64_t> furthest_fragment(AVStream& stream) {
  for (int i = avformat_index_get_entries_count(&stream) - 1; i > 0; --i) {
    const AVIndexEntry entry = *avformat_index_get_entry(&stream, i);
    const AVIndexEntry before = *avformat_index_get_entry(&stream, i - 1);
    if (entry.pos - before.size != before.pos && entry.timestamp > INT64_MIN)
      return entry.timestamp;
  }
  return std::nullopt;
}

}  // namespace

Demuxer::Demuxer(MediaBytes& bytes, Container container, AVMediaType type)
    : bytes_(bytes), container_(container) {
  constexpr int kBufferSize = 16 << 10;
  auto* buffer = static_cast<unsigned char*>(av_malloc(kBufferSize));
  if (buffer == nullptr) throw std::bad_alloc();
  input_ = owned(avio_alloc_context(buffer, kBufferSize, 0, this, on_read, nullptr, on_seek));
  open();
  choose_stream(type);
  // A packet then goes past the buffer, which so never holds the blanks of one that was not read.
  if (container == Container::kTable) input_->direct = 1;
}

void Demuxer::open() {
  const Complaints complaints;
  AVFormatContext* format = owned(avformat_alloc_context()).release();
  format->pb = input_.get();
  format->io_open = refuse_to_open;
  format->format_whitelist = av_strdup(formats_of(container_));
  format->protocol_whitelist = av_strdup("none");
  const bool is_known = container_ != Container::kOther;
  // These hold whole packets with their times, which FFmpeg would otherwise parse and guess at.
  if (is_known) format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  const int code = avformat_open_input(
      &format, "", is_known ? av_find_input_format(formats_of(container_)) : nullptr, nullptr);
  format_.reset(format);
  if (code >= 0 && !is_known) avformat_find_stream_info(format, nullptr);
  rethrow_failure();
  if (code >= 0) return;
  if (is_known) throw DataError("the file is cut or damaged (" + complaints.text(code) + ")");
  throw DataError(
      "expected MP4, WebM, Matroska or another file that holds video or sound itself, but found "
      "data of another format");
}

void Demuxer::choose_stream(AVMediaType type) {
  const auto is_default = [](const AVStream* stream) {
    return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  };
  for (AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    stream->discard = AVDISCARD_ALL;
    const bool is_cover = (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
    if (stream->codecpar->codec_type != type || is_cover) continue;
    if (stream_ == nullptr || (is_default(stream) && !is_default(stream_))) stream_ = stream;
  }
  if (stream_ == nullptr) {
    throw DataError(type == AVMEDIA_TYPE_VIDEO ? "the file has no video" : "the file has no sound");
  }
  stream_->discard = AVDISCARD_DEFAULT;
}

AVPacket* Demuxer::read(bool data) {
  check_interrupt();
  blank_ = !data && container_ == Container::kTable;
  const Complaints complaints;
  int code = 0;
  do {
    av_packet_unref(packet_.get());
    code = av_read_frame(format_.get(), packet_.get());
  } while (code >= 0 && packet_->stream_index != stream_->index);
  blank_ = false;
  rethrow_failure();
  // Matroska's reader goes on after damage, and only its log tells that frames were lost.
  const bool has_lost = container_ == Container::kMatroska && complaints.any();
  if (has_lost || (code < 0 && code != AVERROR_EOF)) {
    throw DataError("the file is cut or damaged (" + complaints.text(code) + ")");
  }
  if (code < 0) return nullptr;
  if ((packet_->flags & AV_PKT_FLAG_CORRUPT) != 0) {
    throw DataError("the file is cut or damaged (a packet is incomplete)");
  }
  return packet_.get();
}

void Demuxer::seek(std::int64_t time) {
  const Complaints complaints;
  // On a second seek into the last fragment, FFmpeg would read all from its old place up to there.
  if (container_ == Container::kFragments) {
    const std::optional<std::int64_t> furthest = furthest_fragment(*stream_);
    if (furthest && *furthest <= time) {
      av_seek_frame(format_.get(), stream_->index, *furthest - 1, AVSEEK_FLAG_BACKWARD);
    }
  }
  // A time before the first key frame fails, unless the seek may go forward.
  int code = av_seek_frame(format_.get(), stream_->index, time, AVSEEK_FLAG_BACKWARD);
  if (code < 0 && !failure_) code = av_seek_frame(format_.get(), stream_->index, time, 0);
  rethrow_failure();
  if (code < 0) throw DataError("the file is damaged: a key frame is not where it should be");
}

void Demuxer::rethrow_failure() {
  if (failure_) std::rethrow_exception(failure_);
}

int Demuxer::on_read(void* self, std::uint8_t* out, int size) noexcept {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if (demuxer.failure_) return AVERROR_EXIT;
  const std::uint64_t end = demuxer.bytes_.size();
  if (demuxer.offset_ >= end) return AVERROR_EOF;
  const std::size_t count = std::min<std::uint64_t>(size, end - demuxer.offset_);
  try {
    if (!demuxer.blank_) {
      demuxer.bytes_.read(demuxer.offset_, std::as_writable_bytes(std::span(out, count)));
    }
  } catch (...) {
    demuxer.failure_ = std::current_exception();
    return AVERROR_EXIT;
  }
  demuxer.offset_ += count;
  return static_cast<int>(count);
}

std::int64_t Demuxer::on_seek(void* self, std::int64_t offset, int whence) noexcept {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if ((whence & AVSEEK_SIZE) != 0) return static_cast<std::int64_t>(demuxer.bytes_.size());
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  demuxer.offset_ = offset;
  return offset;
}

}  // namespace feedline::io::media
