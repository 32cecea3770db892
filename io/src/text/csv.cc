#include <algorithm>
#include <utility>

#include "feedline/core/json.h"
#include "index/table.h"
#include "text/csv_layout.h"
#include "text/csv_rows.h"
#include "text/encoding.h"
#include "text/strings.h"
#include "text/text_reader.h"

namespace feedline::io {
namespace {

class CsvReader final : public TextReader {
 public:
  CsvReader(const FileInfo& file, CsvOptions options)
      : TextReader(file, options.encoding),
        options_(std::move(options)),
        usual_delimiter_(format_extension(file.name) == "tsv" ? '\t' : ',') {}

  std::string layout() const override {
    RowWriter row;
    row.number(static_cast<unsigned char>(header_.syntax.delimiter));
    row.number(header_.syntax.spaced ? 1 : 0).number(header_.columns_used).text(header_.text);
    return row.bytes();
  }

  static RecordParser parser_for(std::string_view layout, const CsvOptions& options) {
    RowReader row(layout);
    return csv_parser({.syntax = {.delimiter = static_cast<char>(row.number()),
                                  .quoting = options.quoting,
                                  .spaced = row.number() != 0},
                       .columns_used = row.number(),
                       .text = std::string(row.text())},
                      options);
  }

 private:
  static constexpr std::size_t kSampleSize = std::size_t{128} << 10U;

  RecordParser start() override {
    input_.require(3);
    input_.drop(input_.window().size() - without_bom(input_.window()).size());
    skip_lines(options_.skip_lines.value_or(0));
    const bool whole = !require_sample();
    if (!options_.skip_lines) read_separator_line();
    const CsvLayout layout = detect_csv_layout(input_.window().substr(0, kSampleSize), whole,
                                               options_, usual_delimiter_);
    header_ = {layout.syntax, layout.columns_used};
    const std::uint64_t table = input_.offset() + layout.header_offset;
    while (input_.offset() < table) pass(*measure_row(header_.syntax));
    const auto names = options_.fieldnames ? std::nullopt : find_record();
    if (names) header_.text = names->bytes.view();
    // An error in the header names the header's line.
    const std::uint64_t lines = std::exchange(lines_, names ? names->number - 1 : lines_);
    RecordParser parser = csv_parser(header_, options_);
    lines_ = lines;
    return parser;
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
    const char padding[] = {header_.syntax.delimiter, '\r', '\n'};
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

  std::optional<Record> find_record() override {
    const bool has_names = options_.fieldnames || !header_.text.empty();
    while (const auto row = measure_row(header_.syntax)) {
      const std::string_view text = input_.window().substr(0, row->size);
      if (is_blank(text) && !(has_names && text.starts_with(header_.syntax.delimiter))) {
        pass(*row);
        continue;
      }
      if (only_padding_remains()) break;
      record_offset_ = input_.offset();
      Record record{.number = lines_ + 1, .bytes = input_.take(row->size)};
      input_.drop(row->extent - row->size);
      lines_ += row->lines;
      record.end = {lines_, input_.offset()};
      return record;
    }
    return std::nullopt;
  }

  CsvOptions options_;
  char usual_delimiter_;
  CsvHeader header_;
  std::uint64_t next_content_ = 0;
};

}  // namespace

RecordReaderPtr read_csv(const FileInfo& file, const CsvOptions& options) {
  return std::make_unique<CsvReader>(file, options);
}

TextFormat text_format(const CsvOptions& options) {
  const Value settings = List{
      "CSV", options.delimiter ? Value(static_cast<unsigned char>(*options.delimiter)) : Value(),
      options.skip_lines ? Value(*options.skip_lines) : Value(),
      options.fieldnames ? options.fieldnames->size() : 0, options.quoting};
  return {
      .settings = to_json(settings),
      .encoding = options.encoding,
      .max_record_bytes = options.max_record_bytes,
      .open = [=](const FileInfo& file) { return std::make_shared<CsvReader>(file, options); },
      .parser = [=](std::string_view layout) { return CsvReader::parser_for(layout, options); }};
}

}  // namespace feedline::io
