#include "feedline/io/internal/text_index.h"

#include <fmt/core.h>

#include <mutex>
#include <stdexcept>
#include <utility>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/scratch.h"
#include "files/buffered_input.h"
#include "index/index_cache.h"
#include "index/parallel.h"
#include "index/text_scan.h"
#include "text/encoding.h"

// A row is a run of `kExtentsPerRow` extents. The summary is the file's stamp, the number of
// records, the digest, and the `TextFacts`.

namespace feedline::io {
namespace {

/// Finding a record unpacks half a row. A row costs about 18 bytes beside its extents.
constexpr std::uint64_t kExtentsPerRow = 16;

TablePtr build_text_table(const FileInfo& file, const TextFormat& format, std::uint64_t piece_size,
                          const std::string& stamp) {
  Table::Builder table;
  ExtentWriter extents;
  std::uint64_t records = 0;
  Digest digest;
  const TextFacts facts = scan_text(file, format, piece_size, [&](const TextExtent& extent) {
    extents.add(extent);
    digest.add_number(extent.offset);
    if (++records % kExtentsPerRow == 0) table.add(std::exchange(extents, {}).row());
  });
  if (records % kExtentsPerRow != 0) table.add(extents.row());
  RowWriter summary;
  summary.text(stamp).number(records).number(digest.value());
  summary.text(facts.layout).text(facts.encoding).text(facts.problem).text(facts.place);
  return std::move(table).finish(summary);
}

}  // namespace

std::vector<TextIndex> TextIndex::open(const std::vector<FileInfo>& files, const TextFormat& format,
                                       std::uint64_t piece_size) {
  std::vector<TablePtr> tables(files.size());
  std::once_flag settled;
  for_each_in_parallel(files, [&](std::size_t i) {
    const FileInfo& file = files[i];
    // Readers take hints from the name, which a link to the file need not share.
    const std::string variant = fmt::format("{}|{}|{}|{}", format.settings, format.encoding,
                                            format.max_record_bytes, extension_of(file.name));
    const std::string name = Digest().add_text(variant).hex() + ".text1";
    tables[i] = index_of_file(file, name, settled, [&](const auto& stamp) {
      return build_text_table(file, format, piece_size, stamp);
    });
  });
  std::vector<TextIndex> indexes;
  Parsers parsers;
  indexes.reserve(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    try {
      indexes.push_back({tables[i], files[i], format, parsers});
    } catch (const DataError& error) {
      throw error.at(files[i].name);
    }
  }
  return indexes;
}

TextIndex::TextIndex(std::shared_ptr<const Table> table, const FileInfo& file,
                     const TextFormat& format, Parsers& parsers)
    : table_(std::move(table)), file_size_(file.size), max_record_bytes_(format.max_record_bytes) {
  RowReader summary = table_->summary();
  summary.text();
  records_ = summary.number();
  digest_ = summary.number();
  if (records_ > table_->size() * kExtentsPerRow) throw damaged_index();
  const std::string_view layout = summary.text();
  if (records_ > 0) {
    auto& shared = parsers[layout];
    if (!shared) shared = std::make_shared<RecordParser>(format.parser(layout));
    parser_ = shared;
  }
  encoding_ = summary.text();
  try {
    check_encoding(encoding_);
  } catch (const std::invalid_argument&) {
    throw damaged_index();
  }
  const std::string problem(summary.text());
  if (!problem.empty()) damage_.emplace(problem, fmt::format("{}, {}", file.name, summary.text()));
}

void TextIndex::expect(std::uint64_t record) const { table_->expect(record / kExtentsPerRow); }

TextExtent TextIndex::locate(std::uint64_t record) const {
  if (record >= records_) return {};
  ExtentReader extents((*table_)[record / kExtentsPerRow]);
  for (std::uint64_t before = record % kExtentsPerRow; before > 0; --before) extents.next();
  return extents.next();
}

Value TextIndex::read(const TextExtent& extent, const File& file) const {
  if (extent.line == 0) throw damage_ ? *damage_ : damaged_index();
  if (extent.too_long) throw too_large("the line", max_record_bytes_);
  if (extent.size > file_size_ || extent.offset > file_size_ - extent.size) throw damaged_index();
  const Scratch bytes(extent.size + BufferedInput::kPadding);
  file.read_at(extent.offset, {bytes.as<std::byte>(), extent.size});
  const std::string_view stored(bytes.as<char>(), extent.size);
  if (encoding_.empty()) return (*parser_)(stored);
  std::string text = to_utf8(stored, encoding_);
  const std::size_t size = text.size();
  text.resize(size + BufferedInput::kPadding);
  return (*parser_)({text.data(), size});
}

}  // namespace feedline::io
