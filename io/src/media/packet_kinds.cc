#include "media/packet_kinds.h"

namespace feedline::io::media {

PacketKinds::PacketKinds(const VideoTrack::Facts& facts) : codec_(facts.codec) {
  const Bytes setup = facts.setup;
  if (codec_ == Codec::kH264 && setup.size() > 4 && setup[0] == 1) {
    length_size_ = (setup[4] & 3U) + 1;
    // x264 coded the profile High 4:4:4 wrongly until 2017, which FFmpeg makes up for.
    needs_first_packet_ = setup[1] == 244;
  } else if (codec_ == Codec::kHevc && setup.size() > 21 && setup[0] == 1) {
    length_size_ = (setup[21] & 3U) + 1;
    layers_ = setup[21] >> 3U & 7U;
  }
}

template <class Test>
bool PacketKinds::all_units(Bytes packet, const Test& holds) const {
  if (length_size_ == 0 || packet.empty()) return false;
  while (packet.size() > length_size_) {
    std::size_t size = 0;
    for (const std::uint8_t digit : packet.first(length_size_)) size = size << 8U | digit;
    packet = packet.subspan(length_size_);
    if (size < 2 || size > packet.size() || !holds(packet[0], packet[1])) return false;
    packet = packet.subspan(size);
  }
  return packet.empty();
}

bool PacketKinds::is_disposable(Bytes packet) const {
  if (codec_ == Codec::kH264) {
    // A slice with no nal_ref_idc, a message, a delimiter or filler.
    return all_units(packet, [](unsigned first, unsigned /*second*/) {
      return first == 1 || first == 6 || first == 9 || first == 12;
    });
  }
  // A higher layer may still refer to what HEVC calls a non-reference picture.
  return all_units(packet, [&](unsigned first, unsigned second) {
    const unsigned type = first >> 1U;
    if (type < 10) return type % 2 == 0 && second == layers_;
    return type == 35 || (type >= 38 && type <= 40);
  });
}

bool PacketKinds::is_invisible(Bytes packet) const {
  if (packet.empty()) return true;
  if (codec_ == Codec::kVp8) return (packet[0] & 0x10U) == 0;
  const bool is_superframe = (packet.back() & 0xe0U) == 0xc0;
  if (codec_ != Codec::kVp9 || is_superframe) return false;
  // Profile 3 has one more bit. Then come show_existing_frame, frame_type and show_frame.
  const unsigned bits = (packet[0] & 0x30U) == 0x30 ? packet[0] << 1U : packet[0];
  return (bits & 0x0aU) == 0;
}

bool PacketKinds::may_start(Bytes packet) const {
  const auto is_no_entry = [](unsigned first, unsigned /*second*/) {
    return first >> 1U < 16 || first >> 1U > 23;
  };
  return codec_ != Codec::kHevc || !all_units(packet, is_no_entry);
}

bool PacketKinds::starts_slowly(Bytes packet) const {
  const auto is_idr = [](unsigned first, unsigned /*second*/) { return (first & 31U) >= 5; };
  return codec_ == Codec::kH264 && !all_units(packet, is_idr);
}

bool PacketKinds::may_reorder() const {
  return codec_ == Codec::kH264 || codec_ == Codec::kHevc || codec_ == Codec::kMpeg4;
}

}  // namespace feedline::io::media
