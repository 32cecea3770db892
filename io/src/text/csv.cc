#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "feedline/io/internal/formats.h"
#include "feedline/io/internal/paths.h"
#include "files/buffered_input.h"
#include "text/csv_layout.h"
#include "text/encoding.h"
#include "text/parsed_size.h"

namespace feedline::io {
namespace {

/// The fields of `row`, which last until this thread's next call.
const std::vector<std::string_view>& fields_of(std::string_view row, const CsvSyntax& syntax) {
  thread_local std::vector<std::string_view> fields;
  thread_local std::string scratch;
  expect_utf8(row);
  if (!syntax.split(row, fields, scratch)) {
    throw DataError(
        "text follows the closing quote of a field. A quote inside a quoted field is written "
        "twice; pass quoting=False if quotes are ordinary characters in this file");
  }
  return fields;
}

/// The names that pandas gives: "Unnamed: 2" for an empty third one, and "a.1", "a.2" for repeats
/// of "a", but none that the header has already. Names that were written come before those made up.
List column_names(std::span<const std::string_view> header) {
  std::vector<std::string> names(header.begin(), header.end());
  std::unordered_map<std::string, std::size_t> uses;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = fmt::format("Unnamed: {}", i);
    uses[names[i]] = 0;
  }
  for (const bool unnamed : {false, true}) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (header[i].empty() != unnamed) continue;
      std::size_t& count = uses[names[i]];
      if (count++ == 0) continue;
      while (!uses.emplace(fmt::format("{}.{}", names[i], count - 1), 1).second) ++count;
      names[i] += fmt::format(".{}", count - 1);
    }
  }
  return {names.begin(), names.end()};
}

char delimiter_by_name(std::string_view name) {
  if (is_compressor_extension(extension_of(name))) name = name.substr(0, name.rfind('.'));
  return extension_of(name) == "tsv" ? '\t' : ',';
}

class CsvReader final : public RecordReader {
 public:
  CsvReader(const FileInfo& file, CsvOptions options)
      : input_(file, {.encoding = options.encoding}),
        options_(std::move(options)),
        syntax_{.delimiter = delimiter_by_name(file.name)} {}

  void seek(RecordPosition position) override {
    start();
    lines_ = position.count;
    if (!input_.skip_to(position.offset))
      throw DataError("the file ends before the saved position");
  }

  std::optional<Record> next() override {
    if (!started_) start();
    return next_row();
  }

  std::string place() const override { return fmt::format("line {}", lines_ + 1); }

  Value parse(const Record& record) const override {
    const auto& fields = fields_of(record.bytes.view(), syntax_);
    std::size_t used = fields.size();
    // Empty fields at the right are padding. Below a single name, they may be a value's last comma.
    const bool may_be_padded = names_.size() > 1 || options_.fieldnames;
    while (may_be_padded && used > columns_ && fields[used - 1].empty()) --used;
    if (used < named_ || used > names_.size())
      throw wrong_width(record.bytes.view(), fields.size());
    Dict row;
    row.reserve(columns_);
    for (std::size_t i = 0; i < used; ++i) row.append(names_[i], fields[i]);
    for (std::size_t i = used; i < columns_; ++i) row.append(names_[i], "");
    return row;
  }

 private:
  static constexpr std::size_t kSampleSize = std::size_t{128} << 10U;

  DataError wrong_width(std::string_view row, std::size_t width) const {
    constexpr std::ptrdiff_t kMostShown = 20;
    const List shown(names_.begin(), names_.begin() + std::min(std::ssize(names_), kMostShown));
    return DataError(
        fmt::format("the row has {} fields, but the header has {} (in {}). Quote fields that hold "
                    "the delimiter, or "
                    "pass delimiter or skip_lines if the header was misread as {}{}{}",
                    width, names_.size(), excerpt(row), to_string(Value(shown)),
                    shown.size() < names_.size() ? "..." : "",
                    names_.size() == 1 && syntax_.delimiter != '\t'
                        ? R"(. If each line is one value, pass delimiter="\t")"
                        : ""));
  }

  void start() {
    started_ = true;
    input_.require(3);
    input_.drop(input_.window().size() - without_bom(input_.window()).size());
    skip_lines(options_.skip_lines.value_or(0));
    const bool whole = !require_sample();
    if (!options_.skip_lines) read_separator_line();
    const CsvLayout layout = detect_csv_layout(input_.window().substr(0, kSampleSize), whole,
                                               options_, syntax_.delimiter);
    syntax_ = layout.syntax;
    syntax_.most_fields = most_fields(options_.max_record_bytes);
    const std::uint64_t header = input_.offset() + layout.header_offset;
    while (input_.offset() < header) pass(*measure_row(syntax_));
    if (options_.fieldnames) {
      names_.assign(options_.fieldnames->begin(), options_.fieldnames->end());
      named_ = columns_ = names_.size();
    } else {
      read_header(layout.columns_used);
    }
  }

  /// Returns false if the file is shorter than a sample.
  bool require_sample() {
    try {
      return input_.require(kSampleSize);
    } catch (const DataError&) {
      // The rows before the damage come first, and the input then fails again.
      return true;
    }
  }

  void skip_lines(std::uint64_t count) {
    while (lines_ < count) {
      const auto line = measure_row({.quoting = false});
      if (!line) return;
      pass(*line);
    }
  }

  /// Excel takes a first line of "sep=;" to name the delimiter.
  void read_separator_line() {
    const std::string_view text = input_.window();
    if (!text.starts_with("sep=") || CsvSyntax{}.measure(text).size != 5) return;
    if (!options_.delimiter) options_.delimiter = text[4];
    skip_lines(1);
  }

  void read_header(std::size_t columns_used) {
    const auto header = next_row();
    if (!header) return;
    const std::uint64_t lines = std::exchange(lines_, header->number - 1);
    const auto& fields = fields_of(header->bytes.view(), syntax_);
    names_ = column_names(fields);
    // Spreadsheets leave nameless, empty columns at the right.
    for (named_ = fields.size(); named_ > 1 && fields[named_ - 1].empty();) --named_;
    columns_ = std::clamp(columns_used, named_, names_.size());
    lines_ = lines;
  }

  std::optional<CsvSyntax::Row> measure_row(const CsvSyntax& syntax) {
    for (bool more = true;;) {
      const std::string_view text = input_.window();
      const CsvSyntax::Row row = syntax.measure(text);
      if (row.size > options_.max_record_bytes) {
        throw too_large(row.open_quote ? "the row, which may lack a closing quote," : "the row",
                        options_.max_record_bytes);
      }
      if (row.extent < text.size() || (!row.open_quote && text.ends_with('\n'))) return row;
      if (!more && row.open_quote) throw DataError("the file ends inside a quoted field");
      if (!more) return text.empty() ? std::nullopt : std::optional(row);
      // A long row is measured again only each time that it has doubled.
      more = text.size() < kSampleSize ? input_.extend() : input_.require(2 * text.size());
    }
  }

  void pass(const CsvSyntax::Row& row) {
    input_.drop(row.extent);
    lines_ += row.lines;
  }

  /// Whether the rest of the file is rows of bare delimiters, as spreadsheets leave below a table.
  bool only_padding_remains() {
    if (input_.offset() < next_content_) return false;
    const char padding[] = {syntax_.delimiter, '\r', '\n'};
    std::size_t searched = 0;
    try {
      do {
        const std::size_t found =
            input_.window().find_first_not_of(padding, searched, sizeof padding);
        searched = std::min(found, input_.window().size());
        next_content_ = input_.offset() + searched;
        if (found != std::string_view::npos || searched > options_.max_record_bytes) return false;
      } while (input_.extend());
      return true;
    } catch (const DataError&) {
      // The input throws this error again after the rows before the damage have been read.
      return false;
    }
  }

  std::optional<Record> next_row() {
    while (const auto row = measure_row(syntax_)) {
      const std::string_view text = input_.window().substr(0, row->size);
      const bool blank = is_blank(text) && (names_.empty() || !text.starts_with(syntax_.delimiter));
      if (blank) {
        pass(*row);
        continue;
      }
      if (only_padding_remains()) break;
      Record record{.number = lines_ + 1, .bytes = input_.take(row->size)};
      input_.drop(row->extent - row->size);
      lines_ += row->lines;
      record.end = {lines_, input_.offset()};
      return record;
    }
    return std::nullopt;
  }

  BufferedInput input_;
  CsvOptions options_;
  bool started_ = false;
  std::uint64_t lines_ = 0;
  std::uint64_t next_content_ = 0;
  // Fixed before the first record, so `parse` may read them.
  CsvSyntax syntax_;
  List names_;
  /// A row must reach the last column that has a name in the file, and always gives `columns_`.
  std::size_t named_ = 0;
  std::size_t columns_ = 0;
};

}  // namespace

RecordReaderPtr read_csv(const FileInfo& file, const CsvOptions& options) {
  return std::make_unique<CsvReader>(file, options);
}

}  // namespace feedline::io
