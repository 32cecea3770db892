#include <fmt/core.h>

#include "feedline/core/log.h"
#include "text/encoding.h"
#include "text/json_records.h"
#include "text/strings.h"
#include "text/text_reader.h"

namespace feedline::io {
namespace {

Value parse_text_line(std::string_view text) {
  expect_utf8(text);
  return text;
}

class LineReader : public TextReader {
 public:
  LineReader(const FileInfo& file, const TextLinesOptions& options)
      : TextReader(file, options.encoding),
        limit_(options.max_record_bytes),
        keep_blank_(options.keep_blank_lines) {}

 protected:
  /// A carriage return ends lines only in a file that has no line feeds, as from an old Mac.
  RecordParser start() override {
    input_.extend();
    const std::string_view text = input_.window();
    const bool mac = text.find('\n') == text.npos && text.find('\r') != text.npos;
    terminator_ = mac ? '\r' : '\n';
    return parse_text_line;
  }

  std::optional<Record> find_record() override {
    if (inside_long_line_) leave_line();
    while (const auto size = measure_line()) {
      const std::string_view line = input_.window().substr(0, *size);
      // Files that were joined have a byte-order mark in the middle too.
      std::string_view text = without_bom(line);
      const std::size_t mark_size = line.size() - text.size();
      if (text.empty()) break;
      if (text.ends_with(terminator_)) text.remove_suffix(1);
      while (text.ends_with('\r')) text.remove_suffix(1);
      record_offset_ = input_.offset() + mark_size;
      if (text.size() > limit_) {
        inside_long_line_ = true;
        return Record{.number = lines_ + 1,
                      .error = std::make_exception_ptr(too_large("the line", limit_))};
      }
      ++lines_;
      if (!keep_blank_ && is_blank(text)) {
        input_.drop(line.size());
        continue;
      }
      input_.drop(mark_size);
      Buffer bytes = input_.take(text.size());
      input_.drop(line.size() - mark_size - text.size());
      return Record{.number = lines_, .end = {lines_, input_.offset()}, .bytes = std::move(bytes)};
    }
    return std::nullopt;
  }

  /// Whether no line but blank ones follows the latest record.
  bool was_last_record() {
    try {
      if (inside_long_line_) leave_line();
      while (is_blank(input_.window())) {
        if (input_.window().size() > limit_ + kMarkAndReturns) return false;
        if (!input_.require(2 * input_.window().size() + 1)) return is_blank(input_.window());
      }
    } catch (const DataError&) {
      // The input throws this error again when the next record is asked for.
    }
    return false;
  }

 private:
  static constexpr std::size_t kMarkAndReturns = 8;

  /// The size of the next line with its terminator, or of enough of it to exceed the limit.
  std::optional<std::size_t> measure_line() {
    for (std::size_t searched = 0;;) {
      const std::size_t end = input_.window().find(terminator_, searched);
      if (end != std::string_view::npos) return end + 1;
      searched = input_.window().size();
      if (searched > limit_ + kMarkAndReturns) return searched;
      if (!input_.extend()) return searched == 0 ? std::nullopt : std::optional(searched);
    }
  }

  void leave_line() {
    inside_long_line_ = false;
    do {
      const std::size_t end = input_.window().find(terminator_);
      input_.drop(end == std::string_view::npos ? input_.window().size() : end + 1);
      if (end != std::string_view::npos) break;
    } while (input_.extend());
    ++lines_;
  }

  std::uint64_t limit_;
  bool keep_blank_;
  char terminator_ = '\n';
  bool inside_long_line_ = false;
};

/// Also refuses a file that is one JSON document, whose lines would be fragments of its samples.
class JsonLineReader final : public LineReader {
 public:
  JsonLineReader(const FileInfo& file, const JsonLinesOptions& options)
      : LineReader(file,
                   {.encoding = options.encoding, .max_record_bytes = options.max_record_bytes}),
        name_(file.name),
        options_(options) {}

 private:
  RecordParser start() override {
    LineReader::start();
    const std::string_view text = trim_start(without_bom(input_.window()));
    expect_no_json_document(text);
    if (text.starts_with('[')) {
      first_array_ = input_.window().size() - text.size();
      holds_objects_ = trim_start(text.substr(1)).starts_with('{');
    }
    return json_parser(options_);
  }

  std::optional<Record> find_record() override {
    auto record = LineReader::find_record();
    if (record && first_array_ && record_offset_ <= *first_array_) check_first_array(*record);
    return record;
  }

  /// A file's only line could be one sample, or an array of all of them. Writers of JSON lines end
  /// the line, and rarely name the file ".json".
  void check_first_array(const Record& record) {
    // `start` sees no end of a very long line.
    if (holds_objects_ && trim(record.bytes.view()).ends_with("},")) refuse(record);
    const std::string extension = format_extension(name_);
    if ((extension != "json" && !holds_objects_) || !was_last_record()) return;
    const bool named_as_lines = extension == "jsonl" || extension == "ndjson";
    if (named_as_lines && record.end.offset > record_offset_ + record.bytes.size()) {
      warn(fmt::format(
          "{} has only one line, so its array is one sample. If the array's items are the samples, "
          "read it with Json.",
          name_));
      return;
    }
    refuse(record);
  }

  [[noreturn]] void refuse(const Record& record) {
    lines_ = record.number - 1;
    throw array_is_no_json_lines();
  }

  std::string name_;
  JsonLinesOptions options_;
  /// The offset of the bracket, if the file starts with one.
  std::optional<std::uint64_t> first_array_;
  bool holds_objects_ = false;
};

}  // namespace

RecordReaderPtr read_text_lines(const FileInfo& file, const TextLinesOptions& options) {
  return std::make_unique<LineReader>(file, options);
}

RecordReaderPtr read_json_lines(const FileInfo& file, const JsonLinesOptions& options) {
  return std::make_unique<JsonLineReader>(file, options);
}

TextFormat text_format(const TextLinesOptions& options) {
  return {.settings = options.keep_blank_lines ? "all lines" : "lines",
          .encoding = options.encoding,
          .max_record_bytes = options.max_record_bytes,
          .open = [=](const FileInfo& file) { return std::make_shared<LineReader>(file, options); },
          .parser = [](std::string_view /*layout*/) { return RecordParser(parse_text_line); }};
}

TextFormat text_format(const JsonLinesOptions& options) {
  return {
      .settings = "JSON lines",
      .encoding = options.encoding,
      .max_record_bytes = options.max_record_bytes,
      .open = [=](const FileInfo& file) { return std::make_shared<JsonLineReader>(file, options); },
      .parser = [=](std::string_view /*layout*/) { return json_parser(options); }};
}

}  // namespace feedline::io
