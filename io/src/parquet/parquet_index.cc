#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/parquet.h"
#include "formats/bytes.h"
#include "index/index_cache.h"
#include "index/parallel.h"
#include "parquet/footer.h"

namespace feedline::io {
namespace {

/// A file ends in its footer, the footer's size and the magic word.
constexpr std::uint64_t kTrailerBytes = 8;
/// Most footers fit in this, and then cost one request.
constexpr std::uint64_t kFirstGuess = std::uint64_t{64} << 10U;
/// No file has more, and the sum over all files cannot overflow.
constexpr std::uint64_t kMostRows = std::uint64_t{1} << 40U;
constexpr std::size_t kRequestsAtOnce = 32;

std::string read_footer(const FileInfo& info) {
  if (info.size == FileInfo::kUnknownSize) {
    throw DataError("the server does not give the file's size, which Parquet needs");
  }
  const auto file = open_file(info);
  std::string tail;
  const auto extend_to = [&](std::uint64_t size) {
    const std::size_t more = size - std::min<std::uint64_t>(size, tail.size());
    if (more > 0) tail.insert(0, read_bytes(*file, info.size - size, more));
  };
  extend_to(std::min(info.size, kFirstGuess));
  if (tail.ends_with("PARE")) throw DataError("the Parquet file is encrypted");
  if (tail.size() < kTrailerBytes || !tail.ends_with(footer::kMagic)) {
    throw DataError("the file has no Parquet footer, so it is cut short or of another format");
  }
  const auto size = number_at<std::uint32_t>(tail, tail.size() - kTrailerBytes);
  if (size > info.size - kTrailerBytes) throw DataError("the Parquet footer outgrows its file");
  extend_to(size + kTrailerBytes);
  return tail.substr(tail.size() - kTrailerBytes - size, size);
}

/// Statistics hold whole values, and are most of the footer of a file of texts.
std::string without_statistics(std::string_view encoded) {
  ThriftStruct chunk(encoded);
  chunk.erase(footer::kFirstPageIndexField, footer::kLastPageIndexField);
  if (chunk.has(footer::kColumn)) {
    ThriftStruct column = chunk.inner(footer::kColumn);
    column.erase(footer::kFirstStatisticsField, footer::kLastStatisticsField);
    chunk.set_inner(footer::kColumn, column);
  }
  return chunk.encode();
}

TablePtr index_footer(const FileInfo& info, const std::string& stamp) {
  ThriftStruct file(read_footer(info));
  Table::Builder builder;
  std::uint64_t total = 0;
  for (const std::string_view encoded : file.items(footer::kGroups)) {
    check_interrupt();
    ThriftStruct group(encoded);
    std::vector<std::string> chunks;
    for (const std::string_view chunk : group.items(footer::kChunks)) {
      chunks.push_back(without_statistics(chunk));
    }
    group.set_structs(footer::kChunks, chunks);
    const std::uint64_t rows = group.count(footer::kGroupRows);
    total += rows;
    if (total > kMostRows) throw DataError(fmt::format("the Parquet footer claims {} rows", total));
    builder.add(RowWriter().number(rows).text(group.encode()));
  }
  file.erase(footer::kFileRows, footer::kGroups);
  return std::move(builder).finish(RowWriter().text(stamp).text(file.encode()));
}

}  // namespace

std::string footer::with_groups(const Table& index, std::uint64_t rows,
                                const std::vector<std::string>& groups) {
  RowReader summary = index.summary();
  summary.text();
  ThriftStruct file(summary.text());
  file.set_count(kFileRows, rows);
  file.set_structs(kGroups, groups);
  std::string bytes = file.encode();
  const auto size = static_cast<std::uint32_t>(bytes.size());
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(kMagic);
  return bytes;
}

std::vector<ParquetIndex> ParquetIndex::open(const std::vector<FileInfo>& files) {
  std::vector<ParquetIndex> indexes(files.size());
  const auto connections = keep_connections();
  std::once_flag settled;
  const auto open_one = [&](std::size_t i) {
    try {
      indexes[i].table_ = index_of_file(files[i], "parquet1", settled, [&](const auto& stamp) {
        return index_footer(files[i], stamp);
      });
    } catch (const DataError& error) {
      if (!error.skippable()) throw error.at(files[i].name);
      indexes[i].damage_ = error;
    }
  };
  for_each_in_parallel(files.size(), open_one, kRequestsAtOnce);
  return indexes;
}

std::vector<std::uint64_t> ParquetIndex::rows() const {
  std::vector<std::uint64_t> counts(table_->size());
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = (*table_)[i].number();
  return counts;
}

std::string ParquetIndex::schema() const {
  return std::string(footer::kMagic) + footer::with_groups(*table_, 0, {});
}

}  // namespace feedline::io
