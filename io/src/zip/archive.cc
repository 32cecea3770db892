#include "zip/archive.h"

#include <fmt/core.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <zip.h>

#include <algorithm>
#include <limits>

#include "feedline/io/internal/compression.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/records.h"
#include "feedline/io/internal/scratch.h"
#include "formats/bytes.h"
#include "index/index_cache.h"

// A row is the fields of a ZipMember, in their order. The summary is the zip's stamp.

namespace feedline::io {
namespace {

/// A member's own header has this size, and ends with the sizes of a name and of extra fields.
/// Those come next, and then the data.
constexpr std::uint64_t kHeaderSize = 30;

/// Enough for the usual extra fields, so that one read gets the header and the data.
constexpr std::uint64_t kUsualExtras = 128;

constexpr std::uint64_t kZstdMethod = 93;

[[noreturn]] void damaged_member() { throw DataError("the zip's member is cut or damaged"); }

/// Of members with one name, the last counts, as it would after unpacking.
TablePtr tabulate_members(const FileInfo& zip, const std::string& stamp) {
  std::vector<ZipMember> members = read_zip_directory(zip);
  std::ranges::stable_sort(members, {}, &ZipMember::name);
  Table::Builder table;
  for (std::size_t i = 0; i < members.size(); ++i) {
    const ZipMember& member = members[i];
    if (i + 1 < members.size() && members[i + 1].name == member.name) continue;
    RowWriter row;
    row.text(member.name).number(static_cast<std::uint64_t>(member.kind)).number(member.method);
    row.number(member.header_offset).number(member.packed_size).number(member.size);
    table.add(row.number(member.checksum));
  }
  return std::move(table).finish(RowWriter().text(stamp));
}

TablePtr index_of(const FileInfo& zip) {
  if (is_url(zip.path)) return tabulate_members(zip, {});
  std::once_flag settled;
  return index_of_file(zip, "zip1", settled,
                       [&](const auto& stamp) { return tabulate_members(zip, stamp); });
}

Buffer inflate_member(const Buffer& packed, std::uint64_t size) {
  if (std::max(packed.size(), size) > std::numeric_limits<std::uint32_t>::max()) {
    throw DataError("the member is compressed and has over 4 GiB. Store it uncompressed");
  }
  Buffer contents = Buffer::allocate(size);
  const Scratch memory(sizeof(inflate_state));
  auto* state = memory.as<inflate_state>();
  isal_inflate_init(state);
  state->next_in = reinterpret_cast<std::uint8_t*>(packed.data());
  state->avail_in = static_cast<std::uint32_t>(packed.size());
  state->next_out = reinterpret_cast<std::uint8_t*>(contents.data());
  state->avail_out = static_cast<std::uint32_t>(size);
  if (isal_inflate_stateless(state) != ISAL_DECOMP_OK || state->avail_out != 0) damaged_member();
  return contents;
}

Buffer unpack_member(const ZipMember& member, const Buffer& packed, std::uint64_t limit) {
  switch (member.method) {
    case ZIP_CM_STORE:
      return packed;
    case ZIP_CM_DEFLATE:
      return inflate_member(packed, member.size);
    case ZIP_CM_BZIP2:
      return decompress(packed, Compression::kBzip2, limit);
    case ZIP_CM_XZ:
      return decompress(packed, Compression::kXz, limit);
    case kZstdMethod:
      return decompress(packed, Compression::kZstd, limit);
    default:
      throw DataError(fmt::format("the member is compressed with method {}, which Feedline does "
                                  "not read. Unpack the zip, or make it again with `zip -r`",
                                  member.method))
          .unskippable();
  }
}

}  // namespace

ZipArchive::ZipArchive(FileInfo zip) : zip_{std::move(zip)} {
  try {
    table_ = index_of(file());
  } catch (const DataError& error) {
    throw error.at(file().name);
  }
}

ZipMember ZipArchive::operator[](std::uint64_t index) const {
  RowReader row = (*table_)[index];
  return {std::string(row.text()),
          static_cast<ZipMember::Kind>(row.number()),
          row.number(),
          row.number(),
          row.number(),
          row.number(),
          row.number()};
}

std::uint64_t ZipArchive::lower_bound(std::string_view name) const {
  std::uint64_t low = 0;
  for (std::uint64_t high = size(); low < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    if ((*table_)[middle].text() < name) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Buffer ZipArchive::read(std::string_view name, std::uint64_t limit) const {
  const std::uint64_t index = lower_bound(name);
  const ZipMember member = index < size() ? (*this)[index] : ZipMember{};
  if (index == size() || member.name != name) throw DataError("the zip has no such member");
  if (member.kind == ZipMember::Kind::kEncrypted) {
    throw DataError("the member is encrypted. Unpack the zip with its password").unskippable();
  }
  if (member.kind == ZipMember::Kind::kLink) {
    throw DataError("the member is a symbolic link, not the data. Make the zip without --symlinks");
  }
  // Packing adds a little to data that is dense already.
  if (member.size > limit || member.packed_size / 2 > limit + kUsualExtras)
    throw too_large("the member", limit);
  if (member.size == 0 && member.checksum == 0) return Buffer::allocate(0);
  if (member.method != ZIP_CM_STORE) expect_bytes(member.size);
  Buffer contents = unpack_member(member, read_packed(member), limit);
  const auto* bytes = reinterpret_cast<const unsigned char*>(contents.data());
  if (contents.size() != member.size ||
      crc32_gzip_refl(0, bytes, contents.size()) != member.checksum) {
    damaged_member();
  }
  return contents;
}

Buffer ZipArchive::read_packed(const ZipMember& member) const {
  const std::uint64_t room = file().size - std::min(member.header_offset, file().size);
  if (room < kHeaderSize || member.packed_size > room - kHeaderSize) damaged_member();
  const OpenFile zip = kept_.open(0);
  const auto read_from_header = [&](std::uint64_t size) {
    Buffer bytes = Buffer::allocate(size);
    zip->read_at(member.header_offset, bytes.span());
    return bytes;
  };
  Buffer bytes = read_from_header(
      std::min(room, kHeaderSize + member.name.size() + kUsualExtras + member.packed_size));
  const auto size_at = [&](std::size_t at) { return little_endian_in(bytes.view().substr(at, 2)); };
  const std::uint64_t start = kHeaderSize + size_at(kHeaderSize - 4) + size_at(kHeaderSize - 2);
  const std::uint64_t end = start + member.packed_size;
  if (!bytes.view().starts_with("PK\3\4") || end > room) damaged_member();
  if (end > bytes.size()) bytes = read_from_header(end);
  return bytes.slice(start, member.packed_size);
}

}  // namespace feedline::io
