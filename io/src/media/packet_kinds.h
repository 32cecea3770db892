#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "media/ffmpeg_module.h"

namespace feedline::io::media {

/// Tells what a packet holds from its first bits. If in doubt, it gives the answer that is safe.
class PacketKinds {
 public:
  using Bytes = std::span<const std::uint8_t>;

  explicit PacketKinds(const VideoTrack::Facts& facts);

  /// Whether no other frame refers to it. FFmpeg's own skipping cannot be told from a failure.
  bool is_disposable(Bytes packet) const;

  /// Whether it only updates a reference, and gives no frame.
  bool is_invisible(Bytes packet) const;

  /// False if the decoder would give wrong frames in silence after a start at this packet.
  bool may_start(Bytes packet) const;

  /// Whether draining soon after a start at this packet may lose frames. FFmpeg 5.1
  /// then drops those of an open GOP of H.264 that went in before the first one came out.
  bool starts_slowly(Bytes packet) const;

  bool may_reorder() const;

  /// Whether decoding any part depends on the encoder's version, which the first packet gives.
  bool needs_first_packet() const { return needs_first_packet_; }

 private:
  /// Whether the packet consists of NAL units, for all of whose two header bytes `holds`.
  template <class Test>
  bool all_units(Bytes packet, const Test& holds) const;

  Codec codec_;
  std::size_t length_size_ = 0;  ///< of the length before each NAL unit, if there is one
  unsigned layers_ = 0;          ///< HEVC's temporal ones, if known
  bool needs_first_packet_ = false;
};

}  // namespace feedline::io::media
