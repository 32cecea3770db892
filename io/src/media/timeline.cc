#include "media/timeline.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::io::media {
namespace {

/// No codec shows a frame before more than this many that were decoded earlier.
constexpr std::int64_t kMostReordered = 16;

/// Reading the times of this many packets costs less than a seek.
constexpr std::int64_t kNearFrames = 256;

}  // namespace

Timeline::Timeline(PacketReader& packets, Container container, const VideoLimits& limits)
    : Timeline(packets, limits) {
  find_lost_frames();
  if (container == Container::kTable) read_table();
  start_at(packets_.go_to(packets_.first_key(), false), 0);
  if (!has(0)) refuse_empty();
}

Timeline Timeline::excerpt(double seconds) const {
  const std::int64_t first = packets_.first_key().time;
  const std::int64_t time = first - 1 + packets_.ticks(seconds - packets_.seconds(first));
  const auto is_early = [&](const Packet& key) { return key.time <= time; };
  const Packet key = packets_.key_near(time, is_early, false);
  Timeline rest(packets_, limits_);
  rest.lost_ = lost_;
  rest.start_at(key, 0);
  return rest;
}

/// A video that was cut out of another may start with frames that refer to the part before the cut.
/// Only the decoder knows whether they do.
void Timeline::find_lost_frames() {
  const Stamp key = packets_.first_key();
  if (!packets_.kinds().may_reorder()) return;
  std::optional<Packet> packet = packets_.next(false);
  while (packet && packet->time < key.time && packet->hidden) packet = packets_.next(false);
  if (!packet || packet->time >= key.time) return;

  VideoTrack& track = packets_.track();
  std::vector<std::int64_t> sent;
  const auto on_frame = [&](const Decoded& frame) {
    if (!frame.damaged) std::erase(sent, frame.tag);
  };
  track.start_decoder(limits_.max_pixels);
  for (packet = packets_.go_to(key, true); packet && packet->time <= key.time;
       packet = packets_.next(true)) {
    if (std::ssize(sent) > kNearFrames) throw Untimed();
    if (packet->time < key.time && !packet->hidden) sent.push_back(packet->position);
    track.decode(packet->position, on_frame);
  }
  track.drain(on_frame);
  lost_ = std::move(sent);
}

void Timeline::read_table() {
  const VideoTrack& track = packets_.track();
  Packet previous{.position = -1};
  for (std::size_t index = 0, count = track.listed(); index < count; ++index) {
    const Packet packet = track.listed(index);
    // An edit list of several parts goes back in the file or in time.
    if (packet.position <= previous.position || packet.decode_time < previous.decode_time) {
      throw Untimed();
    }
    previous = packet;
    if (packet.position < packets_.first_key().position) continue;
    if (packet.key) table_.push_back({{packet.decode_time, packet.position}, listed_frames_});
    if (table_.empty()) throw Untimed();
    table_.back().near.time = packet.decode_time;
    if (!packet.hidden && !std::ranges::binary_search(lost_, packet.position)) ++listed_frames_;
  }
  if (table_.empty()) throw Untimed();
  const double seconds =
      packets_.seconds(previous.decode_time) - packets_.seconds(packets_.first_key().time);
  check_length(listed_frames_, seconds, limits_);
}

void Timeline::start_at(const Packet& key, std::int64_t number) {
  first_ = number;
  stamps_.clear();
  keys_.clear();
  ended_ = false;
  add(key);
}

void Timeline::add(const Packet& packet) {
  last_position_ = packet.position;
  const Stamp own = stamp_of(packet);
  if (packet.key) keys_.push_back(own);
  if (packet.hidden || std::ranges::binary_search(lost_, packet.position)) return;
  auto place = stamps_.end();
  while (place != stamps_.begin() && own < place[-1]) {
    if (stamps_.end() - --place > kMostReordered) throw Untimed();
  }
  if (place == stamps_.end()) last_duration_ = packet.duration;
  stamps_.insert(place, own);
  check_length(first_ + std::ssize(stamps_), packets_.seconds(own.time - stamps_[0].time), limits_);
}

void Timeline::settle(std::int64_t frame) {
  const auto is_settled = [&] {
    return ended_ || std::ssize(stamps_) - kMostReordered > frame - first_;
  };
  if (is_settled()) return;
  if (packets_.position() != last_position_) {
    packets_.go_to(keys_.back(), false);
    while (packets_.position() < last_position_) {
      if (!packets_.next(false)) throw Untimed();
    }
  }
  while (!is_settled()) {
    const std::optional<Packet> packet = packets_.next(false);
    ended_ = !packet;
    if (packet) add(*packet);
  }
}

Stamp Timeline::stamp(std::int64_t frame) {
  // The margin brings in the key frame before, which the first frames of an open GOP need.
  const std::int64_t from = std::max<std::int64_t>(frame - kMostReordered, 0);
  if (!table_.empty() && (from < first_ || from > first_ + std::ssize(stamps_) + kNearFrames)) {
    auto key = std::ranges::upper_bound(table_, from, {}, &ListedKey::frames_before) - 1;
    if (key->frames_before == 0) key = table_.begin();
    start_at(packets_.go_to(key->near, false), key->frames_before);
  }
  settle(frame);
  if (frame - first_ >= std::ssize(stamps_)) {
    throw DataError("the file is cut: it lists more frames than it holds");
  }
  return stamps_[frame - first_];
}

std::int64_t Timeline::frames() {
  if (!table_.empty()) return listed_frames_;
  settle(std::numeric_limits<std::int64_t>::max());
  return std::ssize(stamps_);
}

bool Timeline::has(std::int64_t frame) {
  if (!table_.empty()) return frame < listed_frames_;
  settle(frame);
  return frame < std::ssize(stamps_);
}

double Timeline::time_of(std::int64_t frame) { return packets_.seconds(stamp(frame).time); }

double Timeline::end() {
  const std::int64_t last = frames() - 1;
  const double before = time_of(std::max<std::int64_t>(last - 1, 0));
  const double time = time_of(last);
  return time + (last_duration_ > 0 ? packets_.seconds(last_duration_) : time - before);
}

Located Timeline::locate(std::int64_t frame) {
  const Stamp own = stamp(frame);
  auto key = std::ranges::upper_bound(keys_, own.position, {}, &Stamp::position) - 1;
  while (key != keys_.begin() && key->time > own.time) --key;
  return {own, *key};
}

std::size_t Timeline::footprint() const {
  return table_.capacity() * sizeof(ListedKey) +
         (stamps_.capacity() + keys_.capacity()) * sizeof(Stamp);
}

}  // namespace feedline::io::media
