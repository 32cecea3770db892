#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decoder.h"
#include "demuxer.h"
#include "feedline/core/errors.h"
#include "tracks.h"

namespace feedline::io::media {
namespace {

template <class T>
void interleave(const AVFrame& frame, float zero, float unit, std::span<float> out) {
  const auto channels = static_cast<std::size_t>(frame.ch_layout.nb_channels);
  const bool planar = av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame.format)) != 0;
  const std::size_t count = out.size() / channels;
  for (std::size_t c = 0; c < channels; ++c) {
    const T* in =
        reinterpret_cast<const T*>(frame.extended_data[planar ? c : 0]) + (planar ? 0 : c);
    for (std::size_t i = 0; i < count; ++i, in += planar ? 1 : channels) {
      out[i * channels + c] = (static_cast<float>(*in) - zero) * unit;
    }
  }
}

/// Fills `out` with the frame's first samples.
void to_floats(const AVFrame& frame, std::span<float> out) {
  switch (av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format))) {
    case AV_SAMPLE_FMT_U8:
      return interleave<std::uint8_t>(frame, 128, 0x1p-7F, out);
    case AV_SAMPLE_FMT_S16:
      return interleave<std::int16_t>(frame, 0, 0x1p-15F, out);
    case AV_SAMPLE_FMT_S32:
      return interleave<std::int32_t>(frame, 0, 0x1p-31F, out);
    case AV_SAMPLE_FMT_FLT:
      return interleave<float>(frame, 0, 1, out);
    case AV_SAMPLE_FMT_DBL:
      return interleave<double>(frame, 0, 1, out);
    default:
      throw DataError("the sound has samples of an unknown type");
  }
}

class SoundReader final : public SoundTrack {
 public:
  SoundReader(MediaBytes& bytes, Container container)
      : demuxer_(bytes, container, AVMEDIA_TYPE_AUDIO),
        decoder_(demuxer_.stream()),
        has_table_(container == Container::kTable) {
    // Opus is decoded at 48 kHz, but Matroska's reader counts the padding at the recording's rate.
    AVCodecParameters& stated = *demuxer_.stream().codecpar;
    if (stated.codec_id == AV_CODEC_ID_OPUS) stated.sample_rate = 48000;
  }

  std::span<const float> read() override {
    samples_.clear();
    while (samples_.empty() && !has_ended_) {
      const AVPacket* packet = demuxer_.read();
      ++packets_;
      has_ended_ = packet == nullptr;
      if (!decoder_.decode(packet, [&](const AVFrame& frame) { append(frame); })) {
        throw DataError("the sound is damaged after " + std::to_string(found_.samples) +
                        " samples");
      }
    }
    if (found_.samples == 0) throw DataError("the file's sound track is empty");
    return samples_;
  }

  const AudioInfo& found() const override { return found_; }

  std::optional<std::int64_t> listed_samples() const override {
    AVStream& stream = demuxer_.stream();
    if (!has_table_ || stream.codecpar->codec_id != AV_CODEC_ID_AAC || frame_samples_ == 0)
      return std::nullopt;
    const int count = avformat_index_get_entries_count(&stream);
    std::int64_t samples = found_.samples;
    for (std::int64_t i = packets_; i < count; ++i) {
      const AVIndexEntry* entry = avformat_index_get_entry(&stream, static_cast<int>(i));
      if ((entry->flags & AVINDEX_DISCARD_FRAME) == 0) samples += frame_samples_;
    }
    return std::min(samples, limit_);
  }

 private:
  void append(const AVFrame& frame) {
    const int channels = frame.ch_layout.nb_channels;
    if (frame.sample_rate <= 0 || channels <= 0) throw DataError("the sound is damaged");
    if (found_.sample_rate == 0) {
      found_ = {frame.sample_rate, channels};
      // FFmpeg leaves out the start that an edit list cuts off, but only whole packets at the end.
      const AVStream& stream = demuxer_.stream();
      if (has_table_ && stream.duration > 0) {
        limit_ = av_rescale_q(stream.duration, stream.time_base, {1, frame.sample_rate});
      }
    }
    if (frame.sample_rate != found_.sample_rate || channels != found_.channels) {
      throw DataError("the sound changes its rate or its channels after " +
                      std::to_string(found_.samples) + " samples");
    }
    const std::int64_t count =
        std::clamp<std::int64_t>(limit_ - found_.samples, 0, frame.nb_samples);
    // The priming may have taken a part of the first frame.
    if (found_.samples > 0) frame_samples_ = frame.nb_samples;
    found_.samples += count;
    samples_.resize(samples_.size() + count * channels);
    to_floats(frame, std::span(samples_).last(count * channels));
  }

  Demuxer demuxer_;
  Decoder decoder_;
  bool has_table_;
  bool has_ended_ = false;
  std::vector<float> samples_;
  AudioInfo found_;
  std::int64_t limit_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t packets_ = 0;
  std::int64_t frame_samples_ = 0;
};

}  // namespace

std::unique_ptr<SoundTrack> open_sound(MediaBytes& bytes, Container container) {
  return std::make_unique<SoundReader>(bytes, container);
}

}  // namespace feedline::io::media
