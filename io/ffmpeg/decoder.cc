#include "decoder.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <string>

#include "feedline/core/errors.h"

namespace feedline::io::media {
namespace {

bool is_ac3(AVCodecID id) { return id == AV_CODEC_ID_AC3 || id == AV_CODEC_ID_EAC3; }

}  // namespace

Decoder::Decoder(const AVStream& stream, std::int64_t max_pixels) {
  const AVCodecID id = stream.codecpar->codec_id;
  const std::string name = avcodec_get_name(id);
  const AVCodec* codec = avcodec_find_decoder(id);
  if (codec == nullptr) throw DataError("this FFmpeg has no decoder for the codec " + name);
  const Complaints complaints;
  context_ = owned(avcodec_alloc_context3(codec));
  int code = avcodec_parameters_to_context(context_.get(), stream.codecpar);
  context_->pkt_timebase = stream.time_base;
  context_->thread_count = 1;
  // FFmpeg counts the padding of its buffers too.
  context_->max_pixels = std::min<std::int64_t>(max_pixels, INT_MAX / 4) * 2 + (1 << 20);
  context_->flags |= AV_CODEC_FLAG_UNALIGNED;
  if (codec->type == AVMEDIA_TYPE_VIDEO) context_->flags |= AV_CODEC_FLAG_BITEXACT;
  if (id == AV_CODEC_ID_H264) {
    // Its frames say whether they are damaged, and AV_EF_EXPLODE would object to any start at an
    // open GOP. Unless it is strict, it guesses how far frames are reordered, and drops some.
    context_->strict_std_compliance = FF_COMPLIANCE_STRICT;
  } else {
    context_->err_recognition = AV_EF_EXPLODE | (is_ac3(id) ? AV_EF_CRCCHECK : 0);
  }
  if (code >= 0) code = avcodec_open2(context_.get(), codec, nullptr);
  if (code < 0) {
    throw DataError("the " + name + " stream cannot be decoded (" + complaints.text(code) + ")");
  }
}

bool Decoder::decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& take) {
  const Complaints complaints;
  // An empty packet would end the stream.
  if (packet != nullptr && packet->size == 0) return true;
  const bool accepted = avcodec_send_packet(context_.get(), packet) >= 0;
  int code = 0;
  while ((code = avcodec_receive_frame(context_.get(), frame_.get())) >= 0) take(*frame_);
  if (packet == nullptr) avcodec_flush_buffers(context_.get());
  // For a cut or damaged frame, this decoder repeats the last sound and only logs that.
  if (is_ac3(context_->codec_id) && complaints.any()) return false;
  return accepted && (code == AVERROR(EAGAIN) || code == AVERROR_EOF);
}

}  // namespace feedline::io::media
