#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "decoder.h"
#include "demuxer.h"
#include "feedline/core/errors.h"
#include "pictures.h"
#include "tracks.h"

namespace feedline::io::media {
namespace {

static_assert(kNoTime == AV_NOPTS_VALUE);

Codec codec_of(AVCodecID id) {
  switch (id) {
    case AV_CODEC_ID_H264:
      return Codec::kH264;
    case AV_CODEC_ID_HEVC:
      return Codec::kHevc;
    case AV_CODEC_ID_VP8:
      return Codec::kVp8;
    case AV_CODEC_ID_VP9:
      return Codec::kVp9;
    case AV_CODEC_ID_AV1:
      return Codec::kAv1;
    case AV_CODEC_ID_MPEG4:
      return Codec::kMpeg4;
    default:
      const AVCodecDescriptor* codec = avcodec_descriptor_get(id);
      const bool intra = codec != nullptr && (codec->props & AV_CODEC_PROP_INTRA_ONLY) != 0;
      return intra ? Codec::kIntra : Codec::kOther;
  }
}

VideoTrack::Facts facts_of(const AVFormatContext& format, const AVStream& stream) {
  const AVCodecParameters& codec = *stream.codecpar;
  const auto positive = [](AVRational x) { return x.num > 0 && x.den > 0 ? av_q2d(x) : 0; };
  VideoTrack::Facts facts{
      .codec = codec_of(codec.codec_id),
      .tick = positive(stream.time_base),
      .rate = positive(stream.avg_frame_rate.num > 0 ? stream.avg_frame_rate : stream.r_frame_rate),
      .height = codec.height,
      .width = codec.width,
      .setup = {codec.extradata, static_cast<std::size_t>(codec.extradata_size)}};
  if (facts.tick == 0) throw DataError("the file is damaged: its video has no unit of time");
  // An MP4 says so that it does not know.
  if (stream.duration == UINT32_MAX) return facts;
  if (stream.duration > 0) {
    facts.duration = static_cast<double>(stream.duration) * facts.tick;
  } else if (format.duration > 0) {
    facts.duration = static_cast<double>(format.duration) / AV_TIME_BASE;
  }
  return facts;
}

class FfmpegVideo final : public VideoTrack {
 public:
  FfmpegVideo(MediaBytes& bytes, Container container)
      : demuxer_(bytes, container, AVMEDIA_TYPE_VIDEO),
        facts_(facts_of(demuxer_.format(), demuxer_.stream())),
        pictures_(demuxer_.stream()) {}

  const Facts& facts() const override { return facts_; }

  std::size_t listed() const override {
    return avformat_index_get_entries_count(&demuxer_.stream());
  }

  Packet listed(std::size_t index) const override {
    const AVIndexEntry& entry =
        *avformat_index_get_entry(&demuxer_.stream(), static_cast<int>(index));
    return {.decode_time = entry.timestamp,
            .position = entry.pos,
            .key = (entry.flags & AVINDEX_KEYFRAME) != 0,
            .hidden = (entry.flags & AVINDEX_DISCARD_FRAME) != 0};
  }

  void seek(std::int64_t time) override { demuxer_.seek(time); }

  std::optional<Packet> read(bool data) override {
    packet_ = demuxer_.read(data);
    if (packet_ == nullptr) return std::nullopt;
    std::size_t size = 0;
    if (const auto* setup = av_packet_get_side_data(packet_, AV_PKT_DATA_NEW_EXTRADATA, &size)) {
      later_setup_.assign(setup, setup + size);
      setup_is_due_ = true;
    }
    return Packet{.time = packet_->pts,
                  .decode_time = packet_->dts,
                  .duration = packet_->duration,
                  .position = packet_->pos,
                  .key = (packet_->flags & AV_PKT_FLAG_KEY) != 0,
                  .hidden = (packet_->flags & AV_PKT_FLAG_DISCARD) != 0,
                  .data = {packet_->data, static_cast<std::size_t>(packet_->size)}};
  }

  void start_decoder(std::int64_t max_pixels) override {
    decoder_.emplace(demuxer_.stream(), max_pixels);
    setup_is_due_ = true;
  }

  void free_decoder() noexcept override {
    decoder_.reset();
    pictures_.free_memory();
  }

  bool decode(std::int64_t tag, const Sink& take) override {
    if (std::exchange(setup_is_due_, false) && !later_setup_.empty()) {
      std::uint8_t* setup =
          av_packet_new_side_data(packet_, AV_PKT_DATA_NEW_EXTRADATA, later_setup_.size());
      if (setup == nullptr) throw std::bad_alloc();
      std::ranges::copy(later_setup_, setup);
    }
    packet_->pts = tag;
    packet_->dts = AV_NOPTS_VALUE;
    // Hidden frames come out too, since damage to them spreads to those that are shown.
    packet_->flags &= ~AV_PKT_FLAG_DISCARD;
    return run(packet_, take);
  }

  bool drain(const Sink& take) override { return run(nullptr, take); }

 private:
  bool run(const AVPacket* packet, const Sink& take) {
    return decoder_->decode(packet, [&](const AVFrame& frame) {
      const bool damaged =
          frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
      take({frame.pts, damaged, [&] { return pictures_.of(frame); }});
    });
  }

  Demuxer demuxer_;
  Facts facts_;
  Pictures pictures_;
  std::optional<Decoder> decoder_;
  AVPacket* packet_ = nullptr;
  // FFmpeg tells of a change of the codec's settings once, with a packet that may not be decoded.
  std::vector<std::uint8_t> later_setup_;
  bool setup_is_due_ = false;
};

}  // namespace

std::unique_ptr<VideoTrack> open_video(MediaBytes& bytes, Container container) {
  return std::make_unique<FfmpegVideo>(bytes, container);
}

}  // namespace feedline::io::media
