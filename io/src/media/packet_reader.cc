#include "media/packet_reader.h"

#include <algorithm>
#include <utility>

#include "media/frame_times.h"

namespace feedline::io::media {
namespace {

/// Sums of a few times within this cannot overflow.
constexpr std::int64_t kFarthestTime = std::int64_t{1} << 58U;

}  // namespace

PacketReader::PacketReader(VideoTrack& track, Container container)
    : track_(track), container_(container), kinds_(track.facts()) {
  const std::optional<Packet> first = next_key(false);
  if (!first) refuse_empty();
  first_key_ = stamp_of(*first);
  earliest_ = first->time - ticks(1);
}

std::int64_t PacketReader::ticks(double seconds) const {
  return static_cast<std::int64_t>(
      std::clamp(seconds / track_.facts().tick, 1.0, static_cast<double>(kFarthestTime)));
}

std::optional<Packet> PacketReader::next(bool data) {
  std::optional<Packet> packet = track_.read(data);
  const std::int64_t previous = std::exchange(position_, -1);
  if (!packet) return packet;
  const bool is_sane = packet->time > -kFarthestTime && packet->time < kFarthestTime;
  if (!is_sane || packet->position <= previous) throw Untimed();
  position_ = packet->position;
  if (container_ != Container::kTable) packet->hidden |= kinds_.is_invisible(packet->data);
  return packet;
}

std::optional<Packet> PacketReader::next_key(bool data) {
  std::optional<Packet> packet = next(data);
  while (packet && !packet->key) packet = next(data);
  return packet;
}

Packet PacketReader::key_near(std::int64_t time, const std::function<bool(const Packet&)>& is_early,
                              bool data) {
  time = std::clamp(time, earliest_, kFarthestTime);
  for (std::int64_t step = ticks(0.25);; step *= 2) {
    track_.seek(time);
    position_ = -1;
    const std::optional<Packet> key = next_key(data);
    if (key && (key->position == first_key_.position || is_early(*key))) return *key;
    if (time == earliest_) throw Untimed();
    time = std::max(time - step, earliest_);
  }
}

Packet PacketReader::go_to(Stamp key, bool data) {
  const auto is_early = [&](const Packet& found) { return found.position <= key.position; };
  std::optional<Packet> packet = key_near(key.time, is_early, data);
  while (packet && packet->position < key.position) packet = next(data);
  if (!packet || packet->position != key.position) throw Untimed();
  return *packet;
}

}  // namespace feedline::io::media
