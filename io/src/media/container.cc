#include "media/container.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "feedline/core/errors.h"
#include "formats/bytes.h"

namespace feedline::io::media {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kEbml = "\x1a\x45\xdf\xa3";

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_mp4(std::string_view head) {
  return head.size() >= 8 &&
         is_among(head.substr(4, 4), {"ftyp", "moov", "mdat", "styp", "free", "wide", "skip"});
}

bool is_avi(std::string_view head) { return head.starts_with("RIFF") && has_mark(head, 8, "AVI "); }

void require_room(const MediaBytes& bytes, std::uint64_t offset, std::uint64_t size) {
  if (size <= bytes.size() - offset) return;
  throw DataError(
      fmt::format("the file is cut: it ends after {} bytes, and should have at least {}",
                  bytes.size(), std::max(offset + size, size)));
}

struct Box {
  std::string type;
  std::uint64_t header;
  std::uint64_t size;  ///< with the header
};

std::optional<Box> box_at(MediaBytes& bytes, std::uint64_t offset, std::uint64_t end) {
  if (end - offset < 8) return std::nullopt;
  const std::string_view head = bytes.at(offset, 16);
  Box box{std::string(head.substr(4, 4)), 8, big_endian_in(head.substr(0, 4))};
  if (box.size == 1) box = {box.type, 16, big_endian_in(head.substr(8))};
  if (box.size == 0) box.size = end - offset;
  return box.size >= box.header ? std::optional(box) : std::nullopt;
}

using Extent = std::pair<std::uint64_t, std::uint64_t>;

/// Where the contents of the first box of this type lie.
std::optional<Extent> find_box(MediaBytes& bytes, Extent within, std::string_view type) {
  auto [offset, end] = within;
  for (std::optional<Box> box; (box = box_at(bytes, offset, end)) && box->size <= end - offset;
       offset += box->size) {
    if (box->type == type) return Extent(offset + box->header, offset + box->size);
  }
  return std::nullopt;
}

void hide_sound_tracks(MediaBytes& bytes, Extent movie) {
  constexpr int kMostHidden = 16;
  // Fragments would refer to them.
  if (find_box(bytes, movie, "mvex")) return;
  std::optional<Extent> track;
  for (int i = 0; i < kMostHidden && (track = find_box(bytes, movie, "trak")); ++i) {
    const auto media = find_box(bytes, *track, "mdia");
    const auto handler = media ? find_box(bytes, *media, "hdlr") : std::nullopt;
    const bool is_sound = handler && bytes.at(handler->first + 8, 4) == "soun";
    if (is_sound && bytes.at(track->first - 4, 4) == "trak")
      bytes.overlay(track->first - 4, "skip");
    movie.first = track->second;
  }
}

/// How many packets the boxes from `offset` to `end` claim.
std::uint64_t claimed_packets(MediaBytes& bytes, std::uint64_t offset, std::uint64_t end,
                              int depth = 0) {
  std::uint64_t count = 0;
  while (const std::optional<Box> box = box_at(bytes, offset, end)) {
    const std::uint64_t inside = std::min(offset + box->header, end);
    offset += std::min(box->size, end - offset);
    if (depth < 8 && is_among(box->type, {"trak", "mdia", "minf", "stbl", "traf"})) {
      count += claimed_packets(bytes, inside, offset, depth + 1);
    } else if (is_among(box->type, {"stsz", "stz2", "trun"})) {
      count += big_endian_in(bytes.at(inside + (box->type == "trun" ? 4 : 8), 4));
    }
  }
  return count;
}

/// The bytes of the fragments that a `sidx` box lists, and how many those are.
std::pair<std::uint64_t, std::size_t> indexed_fragments(MediaBytes& bytes, std::uint64_t offset,
                                                        const Box& box) {
  constexpr std::size_t kEntry = 12;
  const std::string_view body =
      bytes.at(offset + box.header, std::min<std::uint64_t>(box.size - box.header, 1 << 20));
  std::uint64_t size = 0;
  std::size_t count = 0;
  for (std::size_t at = body.starts_with('\0') ? 24 : 32; at + kEntry <= body.size();
       at += kEntry) {
    size += big_endian_in(body.substr(at, 4)) & 0x7fffffffU;
    ++count;
  }
  return {size, count};
}

Container examine_mp4(MediaBytes& bytes, bool sound) {
  std::uint64_t packets = 0;
  bool has_segment_index = false;
  std::uint64_t offset = 0;
  while (const std::optional<Box> box = box_at(bytes, offset, bytes.size())) {
    if (is_among(box->type, {"moov", "moof", "mdat"})) require_room(bytes, offset, box->size);
    // Cameras append data of their own, which need not be a box.
    if (box->size > bytes.size() - offset) break;
    if (box->type == "sidx") {
      const auto [size, count] = indexed_fragments(bytes, offset, *box);
      require_room(bytes, offset + box->size, size);
      if (count > 1) return Container::kFragments;
      has_segment_index = true;
    }
    if (box->type == "moov" && !std::exchange(sound, true)) {
      hide_sound_tracks(bytes, {offset + box->header, offset + box->size});
    }
    if (is_among(box->type, {"moov", "moof"})) {
      packets += claimed_packets(bytes, offset + box->header, offset + box->size);
    }
    if (packets > bytes.size()) {
      throw DataError(fmt::format("the file is damaged: it lists {} packets in {} bytes", packets,
                                  bytes.size()));
    }
    offset += box->size;
    // A fragment's data follows it.
    if (box->type == "moof") require_room(bytes, offset, 8);
  }
  return has_segment_index ? Container::kFragments : Container::kTable;
}

/// The header and the segment are each four bytes of name, and a size whose first byte tells its
/// length. A live recording leaves the segment's size open.
void examine_matroska(MediaBytes& bytes) {
  std::uint64_t offset = 0;
  for (const std::string_view name : {kEbml, "\x18\x53\x80\x67"sv}) {
    const std::string_view head = bytes.at(offset, 12);
    if (head.size() < 12 || !head.starts_with(name) || head[4] == 0) return;
    const int length = std::countl_zero(static_cast<unsigned char>(head[4])) + 1;
    const std::uint64_t open = (std::uint64_t{1} << (7 * length)) - 1;
    const std::uint64_t size = big_endian_in(head.substr(4, length)) & open;
    if (size == open) return;
    require_room(bytes, offset, 4 + length + size);
    offset += 4 + length + size;
  }
}

void examine_avi(const MediaBytes& bytes, std::string_view head) {
  const std::uint64_t size = little_endian_in(head.substr(4, 4));
  if (size != 0xffffffff) require_room(bytes, 0, size);
}

}  // namespace

Container examine(MediaBytes& bytes, bool sound) {
  const std::string head(bytes.at(0, 12));
  if (head.empty()) throw DataError("the file is empty");
  if (is_mp4(head)) return examine_mp4(bytes, sound);
  if (head.starts_with(kEbml)) {
    examine_matroska(bytes);
    return Container::kMatroska;
  }
  if (is_avi(head)) examine_avi(bytes, head);
  return Container::kOther;
}

bool is_media_container(std::string_view bytes) {
  constexpr std::size_t kTransportPacket = 188;
  constexpr std::array kStarts{kEbml,        "FLV"sv,          "\x30\x26\xb2\x75"sv,
                               "\x0b\x77"sv, "\0\0\x01\xba"sv, "#!AMR"sv};
  const bool is_aac = bytes.size() >= 2 && (big_endian_in(bytes.substr(0, 2)) & 0xfff6U) == 0xfff0;
  const bool is_transport_stream = bytes.size() > 2 * kTransportPacket && bytes[0] == 'G' &&
                                   bytes[kTransportPacket] == 'G' &&
                                   bytes[2 * kTransportPacket] == 'G';
  return is_mp4(bytes) || is_avi(bytes) || is_aac || is_transport_stream ||
         std::ranges::any_of(kStarts, [&](auto start) { return bytes.starts_with(start); });
}

}  // namespace feedline::io::media
