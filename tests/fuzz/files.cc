#include "fuzz/files.h"

#include <fmt/format.h>
#include <isa-l/crc.h>

#include <bit>
#include <numeric>

#include "feedline/core/internal/digest.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

constexpr std::size_t kBlock = 512;

/// A good record, or a bad one, which has no end.
struct Entry {
  std::optional<io::RecordPosition> end;
  std::optional<Value> value;
};

/// A last entry with neither end nor value stands for an error that ended the reading.
std::vector<Entry> entries_of(io::RecordReader& reader, std::optional<io::RecordPosition> start) {
  std::vector<Entry> entries;
  try {
    if (start) reader.seek(*start);
    while (const auto record = reader.next()) {
      entries.emplace_back();
      if (record->error) continue;
      entries.back().end = record->end;
      try {
        entries.back().value = reader.parse(*record);
      } catch (const DataError&) {
        // It spoils only this record.
      }
    }
  } catch (const DataError&) {
    reader.place();
    entries.emplace_back();
  }
  return entries;
}

bool same_entry(const Entry& a, const Entry& b) {
  return a.value && b.value ? same(*a.value, *b.value) : !a.value && !b.value;
}

template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_masked_crc(std::string data) {
  const std::uint32_t crc = crc32_iscsi(reinterpret_cast<unsigned char*>(data.data()),
                                        static_cast<int>(data.size()), ~0U);
  return data + bytes_of(std::rotr(~crc, 15) + 0xa282ead8U);
}

}  // namespace

const testing::ScratchFolder& folder() {
  static const testing::ScratchFolder scratch;
  [[maybe_unused]] static const int set = ::setenv("XDG_CACHE_HOME", scratch.path().c_str(), 1);
  return scratch;
}

io::FileInfo file_of(std::string_view contents, std::string_view name) {
  const std::string path = folder().write(name, contents);
  return io::file_system_for(path).stat({&path, 1}).front().value();
}

bool same(const Value& a, const Value& b) {
  return a == b || Digest().add_value(a).value() == Digest().add_value(b).value();
}

Reading read_records(const std::function<io::RecordReaderPtr()>& open) {
  const std::vector<Entry> all = entries_of(*open(), std::nullopt);
  Reading reading;
  for (const Entry& entry : all) {
    if (entry.value) reading.values.push_back(*entry.value);
    reading.clean &= entry.value.has_value();
  }
  if (const std::size_t middle = all.size() / 2; middle < all.size() && all[middle].end) {
    require(std::ranges::equal(entries_of(*open(), all[middle].end),
                               std::span(all).subspan(middle + 1), same_entry),
            "the records do not depend on where reading was taken up");
  }
  return reading;
}

std::string npy_file(std::string_view type, std::string_view shape, std::size_t size,
                     bool fortran_order) {
  const std::string header =
      fmt::format("{:<89}\n", fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}",
                                          type, fortran_order ? "True" : "False", shape));
  std::string elements(size, '\0');
  if (type != "|b1") std::iota(elements.begin(), elements.end(), '\1');
  return std::string("\x93NUMPY\1\0", 8) + bytes_of(static_cast<std::uint16_t>(header.size())) +
         header + elements;
}

std::string tar_member(std::string_view name, std::string_view data, char type,
                       std::string_view link) {
  std::string member(kBlock + (data.size() + kBlock - 1) / kBlock * kBlock, '\0');
  name.copy(member.data(), 100);
  fmt::format_to(&member[124], "{:011o}", data.size());
  member[156] = type;
  link.copy(&member[157], 100);
  std::string_view("ustar").copy(&member[257], 5);
  data.copy(&member[kBlock], data.size());
  return with_tar_checksums(member);
}

std::string tar_end() { return std::string(2 * kBlock, '\0'); }

std::string with_tar_checksums(std::string tar) {
  for (std::size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* block = reinterpret_cast<const unsigned char*>(&tar[at]);
    fmt::format_to(&tar[at + 148], "{:06o}", std::accumulate(block, block + kBlock, 0U));
  }
  return tar;
}

std::string tf_record_of(std::string_view data) {
  return with_masked_crc(bytes_of(std::uint64_t{data.size()})) + with_masked_crc(std::string(data));
}

}  // namespace feedline::fuzz
