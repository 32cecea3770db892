#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "media/frame_times.h"
#include "media/packet_reader.h"

namespace feedline::io::media {

/// A frame, and the key frame from which it can be decoded.
struct Located {
  Stamp frame;
  Stamp key;

  friend bool operator==(const Located&, const Located&) = default;
};

/// Numbers a video's frames by their packets' times, without decoding them.
///
/// It knows one stretch of packets, which starts at a key frame and grows as later frames are asked
/// for. An MP4's table says how many frames precede each key frame, so there the stretch starts
/// again near the frame in question. Methods throw DataError or Untimed.
class Timeline final : public FrameTimes {
 public:
  /// `packets` must outlive it.
  Timeline(PacketReader& packets, Container container, const VideoLimits& limits);

  /// The rest of the video from a key frame that is not after `seconds`, which becomes frame 0.
  Timeline excerpt(double seconds) const;

  std::int64_t frames() override;
  bool has(std::int64_t frame) override;
  double time_of(std::int64_t frame) override;
  double end() override;

  Located locate(std::int64_t frame);

  std::size_t footprint() const;

 private:
  struct ListedKey {
    Stamp near;  ///< its time lies between this key frame's and the next one's
    std::int64_t frames_before;
  };

  Timeline(PacketReader& packets, const VideoLimits& limits) : packets_(packets), limits_(limits) {}

  void find_lost_frames();
  void read_table();

  void start_at(const Packet& key, std::int64_t number);
  void add(const Packet& packet);

  /// Reads on until no later packet can come before `frame`.
  void settle(std::int64_t frame);
  Stamp stamp(std::int64_t frame);

  PacketReader& packets_;
  VideoLimits limits_;
  std::vector<ListedKey> table_;
  std::int64_t listed_frames_ = 0;
  std::vector<std::int64_t> lost_;  ///< the positions of packets that refer to what is not there

  // The stretch.
  std::int64_t first_ = 0;     ///< the number of its first frame
  std::vector<Stamp> stamps_;  ///< in the order of showing
  std::vector<Stamp> keys_;    ///< in the file's order
  std::int64_t last_position_ = 0;
  std::int64_t last_duration_ = 0;  ///< of the last of `stamps_`
  bool ended_ = false;
};

}  // namespace feedline::io::media
