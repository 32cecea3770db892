#include "audio/mpeg_frames.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "audio/sound_codec.h"
#include "formats/bytes.h"

namespace feedline::io {
namespace {

struct MpegFrame {
  std::size_t size;
  std::size_t tag_offset;                   // where a frame that describes the file says "Xing"
  std::array<unsigned, 3> layer_rate_mono;  // the same in all frames of a file
};

/// The frame that `bytes` starts with, of which only the header need be there.
std::optional<MpegFrame> mpeg_frame(std::string_view bytes) {
  // Kilobits a second: layers 1 to 3 of MPEG-1, then layer 1 and the others of the later versions.
  static constexpr std::array<std::array<unsigned, 14>, 5> kBitRates{{
      {32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448},
      {32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},
      {32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
      {32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256},
      {8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
  }};
  static constexpr std::array<unsigned, 3> kRates{44100, 48000, 32000};
  const auto header = static_cast<std::uint32_t>(big_endian_in(bytes.substr(0, 4)));
  const auto bits = [&](unsigned first, unsigned count) {
    return header >> first & ((1U << count) - 1);
  };
  const unsigned version = bits(19, 2);
  const unsigned layer = 4 - bits(17, 2);
  const unsigned speed = bits(12, 4);
  if (bits(21, 11) != 0x7ff || version == 1 || layer == 4 || speed % 15 == 0 || bits(10, 2) == 3)
    return std::nullopt;

  const bool is_first_version = version == 3;
  const bool mono = bits(6, 2) == 3;
  const unsigned rate = kRates[bits(10, 2)] / (version == 0 ? 4 : 4 - version);
  const unsigned bit_rate =
      1000 * kBitRates[is_first_version ? layer - 1 : 2 + std::min(layer, 2U)][speed - 1];
  const unsigned samples = layer == 1 ? 384 : layer == 3 && !is_first_version ? 576 : 1152;
  const unsigned slot = layer == 1 ? 4 : 1;
  const unsigned side_bytes = is_first_version ? (mono ? 17 : 32) : (mono ? 9 : 17);
  return MpegFrame{std::size_t{samples / 8 / slot * bit_rate / rate + bits(9, 1)} * slot,
                   4 + side_bytes,
                   {layer, rate, mono}};
}

/// Any bytes may look like one header, but hardly like several in step.
bool starts_mpeg_run(std::string_view bytes) {
  const std::optional<MpegFrame> first = mpeg_frame(bytes);
  for (int seen = 0; seen < 3; ++seen) {
    if (seen == 2 && (bytes.empty() || bytes.starts_with("TAG"))) break;
    const std::optional<MpegFrame> frame = mpeg_frame(bytes);
    if (!frame || frame->layer_rate_mono != first->layer_rate_mono) return false;
    if (frame->size > bytes.size()) return seen == 2;
    bytes.remove_prefix(frame->size);
  }
  return true;
}

/// What an encoder has noted in the first frame. 0 stands for a number that it left out.
struct StatedLength {
  std::uint64_t frames = 0;
  std::uint64_t bytes = 0;
};

StatedLength stated_length(std::string_view bytes, const MpegFrame& first) {
  const auto number = [&](std::size_t offset) {
    return big_endian_in(bytes.substr(std::min(offset, bytes.size()), 4));
  };
  if (has_mark(bytes, 36, "VBRI")) return {number(50), number(46)};
  const std::size_t tag = first.tag_offset;
  if (!has_mark(bytes, tag, "Xing") && !has_mark(bytes, tag, "Info")) return {};
  const bool has_frames = (number(tag + 4) & 1U) != 0;
  const bool has_bytes = (number(tag + 4) & 2U) != 0;
  return {has_frames ? number(tag + 8) : 0, has_bytes ? number(tag + (has_frames ? 12 : 8)) : 0};
}

/// The size of the tag that `bytes` starts with, or 0.
std::size_t mpeg_tag_size(std::string_view bytes) {
  if (bytes.starts_with("TAG")) return bytes.starts_with("TAG+") && bytes.size() >= 355 ? 227 : 128;
  if (bytes.starts_with("APETAGEX") && bytes.size() >= 32)
    return 32 + little_endian_in(bytes.substr(12, 4));
  return id3_size(bytes);
}

/// Whether `rest`, which follows the last frame, is no remnant of more frames.
bool is_mpeg_trailer(std::string_view rest) {
  constexpr std::size_t kMostPadding = 2048;
  const std::size_t padding = std::min(rest.find_first_not_of('\0'), rest.size());
  rest.remove_prefix(padding);
  const bool is_tag = mpeg_tag_size(rest) != 0 || rest.starts_with("LYRICS") ||
                      (rest.find("APETAGEX") != rest.npos && !mpeg_frame(rest));
  return padding <= kMostPadding && (rest.empty() || is_tag);
}

}  // namespace

std::uint64_t id3_size(std::string_view bytes) {
  constexpr std::uint64_t kHeader = 10;
  if (bytes.size() < kHeader || !bytes.starts_with("ID3")) return 0;
  std::uint64_t size = 0;
  for (const char seven_bits : bytes.substr(6, 4)) size = size << 7U | (seven_bits & 0x7f);
  const bool has_footer = (bytes[5] & 0x10) != 0;
  return size + (has_footer ? 2 : 1) * kHeader;
}

std::optional<std::size_t> find_mpeg_frames(std::string_view bytes) {
  for (std::size_t at = bytes.find('\xff'); at != bytes.npos; at = bytes.find('\xff', at + 1)) {
    if (starts_mpeg_run(bytes.substr(at))) return at;
  }
  return std::nullopt;
}

std::string_view checked_mpeg_frames(std::string_view file) {
  const std::optional<std::size_t> start = find_mpeg_frames(file);
  if (!start) throw damaged_sound("MP3", "it has no frames");
  if (mpeg_frame(file) && *start > 0) throw damaged_sound("MP3", "its first frames are broken");
  file.remove_prefix(*start);
  const MpegFrame first = *mpeg_frame(file);
  std::uint64_t frames = 0;
  std::size_t end = 0;
  std::string_view rest = file;
  while (!rest.empty()) {
    if (const std::size_t tag = mpeg_tag_size(rest); tag != 0) {
      rest.remove_prefix(std::min(tag, rest.size()));
      continue;
    }
    const std::optional<MpegFrame> frame = mpeg_frame(rest);
    if (!frame || frame->size > rest.size()) break;
    if (frame->layer_rate_mono != first.layer_rate_mono)
      throw damaged_sound("MP3", "its sample rate or its channels change midway");
    rest.remove_prefix(frame->size);
    end = file.size() - rest.size();
    ++frames;
  }
  if (find_mpeg_frames(rest))
    throw damaged_sound("MP3", fmt::format("frame {} has no valid header", frames));

  // Either number may be wrong by itself. A cut shows in both.
  const StatedLength stated = stated_length(file, first);
  const bool is_confirmed = frames == stated.frames + 1 || end == stated.bytes;
  // Encoders differ in whether they count the first frame.
  const bool lacks_frames =
      stated.bytes == 0 ? frames < stated.frames : frames <= stated.frames && end < stated.bytes;
  if (!is_confirmed && lacks_frames)
    throw cut_sound("MP3", fmt::format("it has {} of {} frames", frames - 1, stated.frames));
  if (!is_confirmed && !is_mpeg_trailer(rest))
    throw cut_sound("MP3", fmt::format("frame {} is not whole", frames));
  return file.substr(0, end);
}

}  // namespace feedline::io
