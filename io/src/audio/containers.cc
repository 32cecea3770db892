#include "audio/containers.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <string>
#include <utility>

#include "formats/bytes.h"

namespace feedline::io {
namespace {

/// How one family of files lays out its chunks. Each starts with a name and a size.
struct ChunkLayout {
  std::string_view format;
  std::string_view magic;
  std::string_view kind;  // at byte 8
  std::string_view data_name = "data";
  bool big_endian = false;
  std::uint64_t first = 12;
  std::uint64_t name_bytes = 4;
  std::uint64_t size_bytes = 4;
  std::uint64_t alignment = 2;
  std::uint64_t counted_header = 0;  // the part of a size that is not contents

  std::uint64_t number(std::string_view bytes) const {
    return big_endian ? big_endian_in(bytes) : little_endian_in(bytes);
  }
};

constexpr std::array<ChunkLayout, 6> kChunkLayouts{{
    {"WAV", "RIFF", "WAVE"},
    {"WAV", "RIFX", "WAVE", "data", true},
    {"WAV", "RF64", "WAVE"},
    {"AIFF", "FORM", "AIF", "SSND", true},
    {"CAF", "caff", "desc", "data", true, 8, 4, 8, 1},
    {"Wave64", "riff", "", "data", false, 40, 16, 8, 8, 24},
}};

/// Whether `size` is what FFmpeg, SoX, arecord or GStreamer put where they do not know it yet.
bool is_placeholder(std::uint64_t size) {
  return (size >= 0x7fff0000 && size <= 0x80000000) || (size >= 0xffffff00 && size <= 0xffffffff) ||
         size >= std::uint64_t{1} << 62U;
}

void require_bytes(std::string_view format, std::uint64_t stated, std::uint64_t present) {
  if (stated <= present) return;
  throw cut_sound(format, fmt::format("it has {} of {} bytes of samples", present, stated));
}

/// Where a header states the size of the samples.
struct SizeField {
  std::uint64_t offset;
  std::uint64_t bytes;
};

DataChunk measured_data(MediaBytes& bytes, const ChunkLayout& layout, SizeField field,
                        std::uint64_t start) {
  const std::uint64_t stated = layout.number(bytes.at(field.offset, field.bytes));
  const std::uint64_t size = stated - std::min(stated, layout.counted_header);
  const std::uint64_t present = bytes.size() - start;
  const bool is_closed = layout.number(bytes.at(4, 4)) + 8 == bytes.size();
  if (size == 0 ? is_closed : !is_placeholder(stated) || (is_closed && size <= present)) {
    require_bytes(layout.format, size, present);
    return {layout.format, start, size};
  }
  if (field.bytes == 4 && present >= 0xffffffff)
    throw damaged_sound(layout.format, "it has more than the 4 GiB that its header can state");
  std::string patch;
  for (std::uint64_t i = 0; i < field.bytes; ++i)
    patch += static_cast<char>((present + layout.counted_header) >> (8 * i));
  if (layout.big_endian) std::ranges::reverse(patch);
  bytes.overlay(field.offset, std::move(patch));
  return {layout.format, start, present};
}

DataChunk walk_chunks(MediaBytes& bytes, const ChunkLayout& layout) {
  const std::uint64_t header_bytes = layout.name_bytes + layout.size_bytes;
  std::optional<SizeField> long_size;
  bool is_mpeg = false;
  for (std::uint64_t place = layout.first; place + header_bytes <= bytes.size();) {
    const std::string header(bytes.at(place, header_bytes));
    const std::uint64_t start = place + header_bytes;
    if (header.starts_with(layout.data_name)) {
      const SizeField own{place + layout.name_bytes, layout.size_bytes};
      DataChunk data = measured_data(bytes, layout, long_size.value_or(own), start);
      data.is_mpeg = is_mpeg;
      return data;
    }
    if (header.starts_with("ds64")) long_size = {start + 8, 8};
    if (header.starts_with("fmt ")) is_mpeg = layout.number(bytes.at(start, 2)) == 0x55;
    const std::uint64_t size =
        layout.number(header.substr(layout.name_bytes)) - layout.counted_header;
    if (size > bytes.size() - start) break;
    place = start + size;
    // Some writers leave out the padding.
    while (place % layout.alignment != 0 && big_endian_in(bytes.at(place, 1)) == 0) ++place;
  }
  throw cut_sound(layout.format, "it ends before its samples begin, or its header is damaged");
}

/// Ogg's checksum of a page, in which its own place counts as zeros.
std::uint32_t ogg_checksum(std::string_view page) {
  std::uint32_t sum = ~0U;  // ISA-L inverts the sum before and after, and Ogg does not.
  for (const std::string_view part : {page.substr(0, 22), {"\0\0\0\0", 4}, page.substr(26)})
    sum = crc32_ieee(sum, reinterpret_cast<const unsigned char*>(part.data()), part.size());
  return ~sum;
}

constexpr std::size_t kOggHeader = 27;

std::string_view ogg_page(std::string_view rest) {
  if (!std::string_view("OggS").starts_with(rest.substr(0, 4)))
    throw damaged_sound("Ogg", "a page does not start where the last one ends");
  std::size_t size = kOggHeader;
  if (rest.size() >= kOggHeader) {
    const auto segments = static_cast<unsigned char>(rest[kOggHeader - 1]);
    size += segments;
    for (const char length : rest.substr(kOggHeader, segments))
      size += static_cast<unsigned char>(length);
  }
  if (size > rest.size()) throw cut_sound("Ogg", "its last page is missing or not whole");
  const std::string_view page = rest.substr(0, size);
  if (ogg_checksum(page) != little_endian_in(page.substr(22, 4)))
    throw damaged_sound("Ogg", "a page's checksum is wrong");
  return page;
}

}  // namespace

std::optional<DataChunk> find_data_chunk(MediaBytes& bytes) {
  const std::string head(bytes.at(0, 12));
  for (const ChunkLayout& layout : kChunkLayouts) {
    if (head.starts_with(layout.magic) && has_mark(head, 8, layout.kind))
      return walk_chunks(bytes, layout);
  }
  return std::nullopt;
}

void check_au(MediaBytes& bytes) {
  const std::uint64_t start = big_endian_in(bytes.at(4, 4));
  const std::uint64_t size = big_endian_in(bytes.at(8, 4));
  if (size != 0xffffffff) require_bytes("AU", size, bytes.size() - std::min(start, bytes.size()));
}

std::int64_t sphere_samples(MediaBytes& bytes) {
  constexpr std::string_view kField = "sample_count -i ";
  const std::string_view header = bytes.at(0, 1024);
  std::int64_t samples = 0;
  if (const std::size_t place = header.find(kField); place != header.npos)
    std::from_chars(header.data() + place + kField.size(), header.data() + header.size(), samples);
  return samples;
}

bool check_ogg(std::string_view bytes) {
  const std::string_view first = ogg_page(bytes);
  const std::size_t contents = kOggHeader + static_cast<unsigned char>(first[kOggHeader - 1]);
  bool is_plain = has_mark(first, contents, "\1vorbis") || has_mark(first, contents, "OpusHead");
  std::map<std::string_view, std::uint64_t> next_pages;  // of the open streams
  do {
    const std::string_view page = ogg_page(bytes);
    const std::uint64_t number = little_endian_in(page.substr(18, 4));
    const auto stream = next_pages.try_emplace(page.substr(14, 4), number).first;
    if (stream->second++ != number) throw damaged_sound("Ogg", "a page is missing");
    is_plain &= next_pages.size() == 1;
    const bool ends_stream = (page[5] & 4) != 0;
    if (ends_stream) next_pages.erase(stream);
    bytes.remove_prefix(page.size());
  } while (!next_pages.empty());
  if (bytes.starts_with("OggS")) {
    throw DataError(
        "the Ogg file chains several streams, and only the first would be read. Split or convert "
        "it");
  }
  return is_plain;
}

}  // namespace feedline::io
