#include "media/seeking_decoder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace feedline::io::media {
namespace {

/// One pass of the decoder, from a key frame to the last of some wanted frames.
class Run {
 public:
  /// `offset` is the index of the first of `wanted`, for `take`.
  Run(PacketReader& packets, std::span<const Located> wanted, std::size_t offset,
      const PictureSink& take)
      : packets_(packets), wanted_(wanted), offset_(offset), take_(take) {}

  /// False if `key`, the packet that was read last, proves to be no place to start at for these
  /// frames. That is so where a picture is refreshed bit by bit, or a file's marks are wrong.
  bool decode_from(const Packet& key) {
    if (!packets_.kinds().may_start(key.data)) return false;
    start_ = std::min(key.time, wanted_[0].frame.time);
    const VideoTrack::Sink on_frame = [this](const Decoded& frame) { receive(frame); };
    const bool starts_slowly = packets_.kinds().starts_slowly(key.data);
    const bool is_first = key.position == packets_.first_key().position;
    std::optional<Packet> next = feed(key, on_frame);
    while (starts_slowly && !fault_ && !is_under_way()) {
      if (!next) next = packets_.next(true);
      if (!next && !is_first) return restart();
      if (!next) break;
      send(*std::exchange(next, std::nullopt), on_frame);
    }
    if (!packets_.track().drain(on_frame)) fault_at(wanted_.back().frame.time);
    // Frames that are missing before the first one only show where the decoder found its feet.
    const bool has_started = first_shown_ && *first_shown_ <= wanted_[0].frame.time;
    if (!has_started) return false;
    for (const Sent& packet : sent_) {
      if (packet.is_due && packet.time >= *first_shown_) fault_at(packet.time);
    }
    if (given_ < wanted_.size()) fault_at(wanted_[given_].frame.time);
    if (fault_) refuse_damage(packets_.seconds(*fault_));
    return true;
  }

 private:
  struct Sent {
    std::int64_t time;
    std::int64_t position;
    bool is_due;  ///< its frame has yet to come
  };

  /// Empties the decoder for another run.
  bool restart() const {
    packets_.track().drain([](const Decoded& /*frame*/) {});
    return false;
  }

  /// Whether all frames have come that were sent before the first one did.
  bool is_under_way() const {
    const auto is_awaited = [this](const Sent& each) {
      return each.is_due && each.time >= *first_shown_;
    };
    return first_shown_ && std::ranges::none_of(std::span(sent_).first(sent_early_), is_awaited);
  }

  void send(const Packet& packet, const VideoTrack::Sink& on_frame) {
    sent_.push_back({packet.time, packet.position, !packets_.kinds().is_invisible(packet.data)});
    if (!first_shown_) sent_early_ = sent_.size();
    if (!packets_.track().decode(std::ssize(sent_) - 1, on_frame)) fault_at(packet.time);
  }

  /// Returns the packet after the last one that was sent, if it had to read that.
  std::optional<Packet> feed(const Packet& key, const VideoTrack::Sink& on_frame) {
    const PacketKinds& kinds = packets_.kinds();
    std::vector<std::int64_t> positions;
    for (const Located& each : wanted_) positions.push_back(each.frame.position);
    std::ranges::sort(positions);
    // A file may give its B-frames the times of their decoding. Until a packet shows that this one
    // does not, none is skipped and one more is decoded, so that such frames come out of order.
    bool trusted = !kinds.may_reorder();
    std::int64_t previous = key.time;
    for (std::optional<Packet> packet = key; packet && !fault_; packet = packets_.next(true)) {
      trusted |= packet->time < std::exchange(previous, packet->time);
      const bool is_extra = packet->position > positions.back();
      if (is_extra && (trusted || packet->key)) return packet;
      const bool is_wanted = std::ranges::binary_search(positions, packet->position);
      if (is_wanted || !trusted || !kinds.is_disposable(packet->data)) send(*packet, on_frame);
      if (is_extra || (trusted && packet->position == positions.back())) break;
    }
    return std::nullopt;
  }

  void receive(const Decoded& frame) {
    if (frame.tag < 0 || frame.tag >= std::ssize(sent_)) throw Untimed();
    Sent& packet = sent_[frame.tag];
    packet.is_due = false;
    if (frame.damaged) fault_at(packet.time);
    if (packet.time < start_ || frame.damaged) return;
    if (first_shown_ && packet.time < last_shown_ && !fault_) throw Untimed();
    if (!first_shown_) first_shown_ = packet.time;
    last_shown_ = packet.time;
    if (!fault_ && given_ < wanted_.size() && wanted_[given_].frame.position == packet.position) {
      take_(offset_ + given_++, frame.picture());
    }
  }

  /// The frames that an open GOP shows before its key frame are expected to fail.
  void fault_at(std::int64_t time) {
    if (!fault_ && time >= start_) fault_ = time;
  }

  PacketReader& packets_;
  std::span<const Located> wanted_;
  std::size_t offset_;
  const PictureSink& take_;
  std::int64_t start_ = 0;
  std::vector<Sent> sent_;  ///< by tag
  std::size_t sent_early_ = 0;
  std::size_t given_ = 0;
  std::optional<std::int64_t> first_shown_;
  std::int64_t last_shown_ = 0;
  std::optional<std::int64_t> fault_;
};

/// The first packet may hold settings that no other repeats.
void show_first_packet(PacketReader& packets) {
  const VideoTrack::Sink ignore = [](const Decoded& /*frame*/) {};
  packets.go_to(packets.first_key(), true);
  packets.track().decode(0, ignore);
  packets.track().drain(ignore);
}

void decode_group(PacketReader& packets, std::span<const Located> wanted, std::size_t offset,
                  const PictureSink& take) {
  Packet key = packets.go_to(wanted[0].key, true);
  for (double back = 0; !Run(packets, wanted, offset, take).decode_from(key); back = 2 * back + 1) {
    if (key.position == packets.first_key().position) {
      refuse_damage(packets.seconds(wanted[0].key.time));
    }
    if (back == 0) show_first_packet(packets);
    const auto is_earlier = [failed = key.position](const Packet& other) {
      return other.position < failed;
    };
    key = packets.key_near(key.time - packets.ticks(back), is_earlier, true);
  }
}

}  // namespace

void decode_by_seeking(PacketReader& packets, std::span<const Located> wanted,
                       const VideoLimits& limits, const PictureSink& take) {
  packets.track().start_decoder(limits.max_pixels);
  if (packets.kinds().needs_first_packet() && wanted[0].key != packets.first_key()) {
    show_first_packet(packets);
  }
  for (std::size_t first = 0, end = 0; first < wanted.size(); first = end) {
    while (end < wanted.size() && wanted[end].key == wanted[first].key) ++end;
    decode_group(packets, wanted.subspan(first, end - first), first, take);
  }
}

}  // namespace feedline::io::media
