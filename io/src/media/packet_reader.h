#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>

#include "media/ffmpeg_module.h"
#include "media/packet_kinds.h"

namespace feedline::io::media {

/// Names a packet, and sorts as frames are shown. Later packets lie later in the file.
struct Stamp {
  std::int64_t time;
  std::int64_t position;

  friend auto operator<=>(const Stamp&, const Stamp&) = default;
};

inline Stamp stamp_of(const Packet& packet) { return {packet.time, packet.position}; }

/// Makes FFmpeg's seeks exact. Methods throw DataError or Untimed.
class PacketReader {
 public:
  /// `track` must be newly opened, and outlive this object. This reads up to its first key frame.
  PacketReader(VideoTrack& track, Container container);

  VideoTrack& track() const { return track_; }
  const PacketKinds& kinds() const { return kinds_; }
  Stamp first_key() const { return first_key_; }

  double seconds(std::int64_t time) const {
    return static_cast<double>(time) * track_.facts().tick;
  }
  std::int64_t ticks(double seconds) const;

  /// Of the packet that was read last.
  std::int64_t position() const { return position_; }

  /// A packet that gives no frame is `hidden` too.
  std::optional<Packet> next(bool data);

  /// A key frame for which `is_early` holds, from around `time` or else from before it.
  Packet key_near(std::int64_t time, const std::function<bool(const Packet&)>& is_early, bool data);

  /// The key frame at `key.position`. Its time need only be near.
  Packet go_to(Stamp key, bool data);

 private:
  std::optional<Packet> next_key(bool data);

  VideoTrack& track_;
  Container container_;
  PacketKinds kinds_;
  std::int64_t position_ = -1;
  Stamp first_key_{};
  std::int64_t earliest_ = 0;  ///< a time from which a seek reaches the first key frame
};

}  // namespace feedline::io::media
