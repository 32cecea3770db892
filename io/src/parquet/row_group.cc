#include <algorithm>
#include <cstring>
#include <utility>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/parquet.h"
#include "parquet/footer.h"

namespace feedline::io {
namespace {

/// One request's share of a remote file.
constexpr std::uint64_t kWindowBytes = std::uint64_t{4} << 20U;
/// Columns are read in their order, and the downloads of this many are started early.
constexpr std::size_t kStretchesAhead = 4;
/// Old releases of parquet-mr understate a column's size by up to this, so decoders read on.
constexpr std::uint64_t kOverhang = 100;
/// Some writers describe each column behind its pages. Columns this close are still read together.
constexpr std::uint64_t kWidestGap = 1024;

bool is_chosen(const ThriftStruct& column, const std::vector<std::string>& names) {
  if (names.empty() || !column.has(footer::kPath)) return true;
  const std::vector<std::string_view> path = column.items(footer::kPath);
  // For the name "a.b", pyarrow also decodes the field b of a struct a.
  std::string dotted;
  for (const std::string_view name : path) {
    dotted += name;
    if (std::ranges::find(names, dotted) != names.end()) return true;
    dotted += '.';
  }
  return path.empty();
}

}  // namespace

RowGroup::RowGroup(const ParquetIndex& index, FileInfo file, std::size_t number,
                   const std::vector<std::string>& columns)
    : file_(std::move(file)), data_size_(footer::kMagic.size()) {
  RowReader row = (*index.table_)[number];
  const std::uint64_t rows = row.number();
  ThriftStruct group(row.text());
  std::vector<std::string> chunks;
  for (const std::string_view encoded : group.items(footer::kChunks)) {
    ThriftStruct chunk(encoded);
    ThriftStruct column = chunk.inner(footer::kColumn);
    if (is_chosen(column, columns)) {
      const std::uint64_t data = column.count(footer::kDataOffset);
      // Some writers say 0 for a column that has no dictionary.
      const std::uint64_t dictionary =
          column.has(footer::kDictionaryOffset) ? column.count(footer::kDictionaryOffset) : 0;
      const std::uint64_t first = dictionary > 0 ? std::min(dictionary, data) : data;
      columns_.push_back({column.count(footer::kPackedSize), column.count(footer::kUnpackedSize)});
      const std::uint64_t start = add(first, columns_.back().packed);
      column.set_count(footer::kDataOffset, start + (data - first));
      if (dictionary > 0) column.set_count(footer::kDictionaryOffset, start + (dictionary - first));
      chunk.set_inner(footer::kColumn, column);
    }
    chunks.push_back(chunk.encode());
  }
  group.set_structs(footer::kChunks, chunks);
  footer_ = footer::with_groups(*index.table_, rows, {group.encode()});
}

/// Returns where those bytes of the real file lie in this one.
std::uint64_t RowGroup::add(std::uint64_t origin, std::uint64_t size) {
  if (origin > file_.size || size > file_.size - origin) {
    throw DataError("the Parquet footer puts a column outside the file");
  }
  const std::uint64_t end = std::min(origin + size + kOverhang, file_.size);
  const auto joins = [&](const Stretch& last) {
    return last.origin <= origin && origin <= last.origin + last.size + kWidestGap &&
           end - last.origin <= kWindowBytes;
  };
  if (stretches_.empty() || !joins(stretches_.back())) stretches_.push_back({origin, data_size_});
  Stretch& stretch = stretches_.back();
  stretch.size = std::max(stretch.size, end - stretch.origin);
  data_size_ = stretch.start + stretch.size;
  return stretch.start + (origin - stretch.origin);
}

void RowGroup::fetch_ahead() {
  if (remote_ || !is_url(file_.path)) return;
  remote_ = open_file(file_);
  for (std::size_t number = 0; number < kStretchesAhead; ++number) expect(number, 0);
}

void RowGroup::expect(std::size_t number, std::uint64_t offset) const {
  if (number >= stretches_.size() || offset >= stretches_[number].size) return;
  const Stretch& stretch = stretches_[number];
  remote_->expect(stretch.origin + offset, std::min(stretch.size - offset, kWindowBytes));
}

std::uint64_t RowGroup::download_bytes() const {
  std::uint64_t bytes = 0;
  for (const Stretch& stretch : stretches_) bytes += std::min(stretch.size, 2 * kWindowBytes);
  return is_url(file_.path) ? bytes : 0;
}

void RowGroup::read_at(std::uint64_t offset, std::span<std::byte> out) {
  if (offset > size() || out.size() > size() - offset) {
    throw DataError("a page of the Parquet file reaches beyond its row group");
  }
  fetch_ahead();
  while (!out.empty()) {
    check_interrupt();
    const std::size_t count = read_some(offset, out);
    offset += count;
    out = out.subspan(count);
  }
}

std::size_t RowGroup::read_some(std::uint64_t offset, std::span<std::byte> out) {
  if (offset < footer::kMagic.size() || offset >= data_size_) {
    const std::string_view text = offset < data_size_
                                      ? footer::kMagic.substr(offset)
                                      : std::string_view(footer_).substr(offset - data_size_);
    return text.copy(reinterpret_cast<char*>(out.data()), out.size());
  }
  Stretch& stretch = *--std::ranges::upper_bound(stretches_, offset, {}, &Stretch::start);
  offset -= stretch.start;
  out = out.first(std::min<std::uint64_t>(out.size(), stretch.size - offset));
  if (remote_) return download(stretch, offset, out);
  // No descriptor is held between reads, so any number of row groups may be open.
  open_file(file_)->read_at(stretch.origin + offset, out);
  return out.size();
}

std::size_t RowGroup::download(Stretch& stretch, std::uint64_t offset, std::span<std::byte> out) {
  const std::uint64_t start = offset - offset % kWindowBytes;
  if (stretch.window.empty() || stretch.window_start != start) {
    stretch.window = {};
    const auto number = static_cast<std::size_t>(&stretch - stretches_.data());
    if (start == 0) expect(number + kStretchesAhead, 0);
    expect(number, start + kWindowBytes);
    const Buffer window = Buffer::allocate(std::min(stretch.size - start, kWindowBytes));
    remote_->read_at(stretch.origin + start, window.span());
    stretch.window = window;
    stretch.window_start = start;
  }
  const std::size_t count = std::min(out.size(), stretch.window.size() - (offset - start));
  std::memcpy(out.data(), stretch.window.data() + (offset - start), count);
  // A row group that was read in one go is not read again.
  if (count == stretch.window.size()) stretch.window = {};
  return count;
}

}  // namespace feedline::io
