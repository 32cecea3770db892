#include "media/full_decoder.h"

#include <algorithm>
#include <memory>
#include <optional>

namespace feedline::io::media {

FullDecoder::FullDecoder(MediaBytes& bytes, Container container, const VideoLimits& limits)
    : bytes_(bytes), container_(container), limits_(limits) {
  const std::unique_ptr<VideoTrack> track = ffmpeg_module().open_video(bytes, container);
  const VideoTrack::Facts& facts = track->facts();
  bool timed = true;
  visit(*track, [&](const Decoded& /*frame*/, std::int64_t time) {
    timed &= time != kNoTime;
    times_.push_back(static_cast<double>(time) * facts.tick);
    check_length(frames(), timed ? times_.back() - times_[0] : 0, limits);
    return true;
  });
  if (times_.empty()) refuse_empty();
  std::ranges::sort(times_);
  constexpr double kAssumedRate = 25;  // as FFmpeg's tools do
  double step = 1 / (facts.rate > 0 ? facts.rate : kAssumedRate);
  if (!timed || std::ranges::adjacent_find(times_) != times_.end()) {
    for (std::size_t i = 0; i < times_.size(); ++i) times_[i] = static_cast<double>(i) * step;
  } else if (frames() > 1) {
    step = (times_.back() - times_[0]) / static_cast<double>(frames() - 1);
  }
  end_ = times_.back() + step;
}

void FullDecoder::decode(std::span<const std::int64_t> numbers, const PictureSink& take) const {
  std::int64_t number = 0;
  std::size_t given = 0;
  visit(*ffmpeg_module().open_video(bytes_, container_),
        [&](const Decoded& frame, std::int64_t /*time*/) {
          if (numbers[given] == number++) take(given++, frame.picture());
          return given < numbers.size();
        });
  if (given < numbers.size()) refuse_damage(times_[numbers[given]]);
}

void FullDecoder::visit(VideoTrack& track, const Visitor& take) const {
  struct Sent {
    std::int64_t time = kNoTime;
    bool hidden = false;
    bool leads = false;  ///< it is shown before the first key frame, and so may fail
  };
  std::vector<Sent> sent;
  std::int64_t latest = 0;
  const auto refuse = [&] { refuse_damage(static_cast<double>(latest) * track.facts().tick); };
  bool goes_on = true;
  const VideoTrack::Sink on_frame = [&](const Decoded& frame) {
    const Sent packet = frame.tag >= 0 && frame.tag < std::ssize(sent) ? sent[frame.tag] : Sent();
    if (!goes_on || (frame.damaged && packet.leads)) return;
    if (frame.damaged) refuse();
    if (!packet.hidden) goes_on = take(frame, packet.time);
  };
  track.start_decoder(limits_.max_pixels);
  while (goes_on) {
    const std::optional<Packet> packet = track.read(true);
    if (!packet) break;
    if (sent.empty() && !packet->key) continue;
    const std::int64_t time = packet->time != kNoTime ? packet->time : packet->decode_time;
    if (time != kNoTime) latest = time;
    sent.push_back({time, packet->hidden, !sent.empty() && time != kNoTime && time < sent[0].time});
    if (!track.decode(std::ssize(sent) - 1, on_frame) && !sent.back().leads) refuse();
  }
  if (goes_on && !track.drain(on_frame)) refuse();
}

}  // namespace feedline::io::media
