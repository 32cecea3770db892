#include <fmt/core.h>

#include "feedline/core/internal/json_parser.h"
#include "feedline/io/internal/formats.h"
#include "files/buffered_input.h"
#include "text/encoding.h"
#include "text/parsed_size.h"

namespace feedline::io {
namespace {

/// Finds lines, and leaves their meaning to a subclass.
class LineReader : public RecordReader {
 public:
  LineReader(const FileInfo& file, const TextLinesOptions& options)
      : input_(file, {.encoding = options.encoding}),
        limit_(options.max_record_bytes),
        keep_blank_(options.keep_blank_lines) {}

  void seek(RecordPosition position) override {
    start();
    lines_ = position.count;
    if (!input_.skip_to(position.offset))
      throw DataError("the file ends before the saved position");
  }

  std::optional<Record> next() override {
    if (terminator_ == '\0') start();
    if (inside_long_line_) leave_line();
    while (const auto size = measure_line()) {
      const std::string_view line = input_.window().substr(0, *size);
      // Files that were joined have a byte-order mark in the middle too.
      std::string_view text = without_bom(line);
      const std::size_t mark_size = line.size() - text.size();
      if (text.empty()) break;
      if (text.ends_with(terminator_)) text.remove_suffix(1);
      while (text.ends_with('\r')) text.remove_suffix(1);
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

  std::string place() const override { return fmt::format("line {}", lines_ + 1); }

 private:
  /// A carriage return ends lines only in a file that has no line feeds, as from an old Mac.
  void start() {
    input_.extend();
    const std::string_view text = input_.window();
    const bool mac = text.find('\n') == text.npos && text.find('\r') != text.npos;
    terminator_ = mac ? '\r' : '\n';
  }

  /// The size of the next line with its terminator, or of enough of it to exceed the limit.
  std::optional<std::size_t> measure_line() {
    constexpr std::size_t kMarkAndReturns = 8;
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

  BufferedInput input_;
  std::uint64_t limit_;
  bool keep_blank_;
  char terminator_ = '\0';
  std::uint64_t lines_ = 0;
  bool inside_long_line_ = false;
};

class TextLineReader final : public LineReader {
 public:
  using LineReader::LineReader;

  Value parse(const Record& record) const override {
    expect_utf8(record.bytes.view());
    return record.bytes.view();
  }
};

class JsonLineReader final : public LineReader {
 public:
  JsonLineReader(const FileInfo& file, const JsonLinesOptions& options)
      : LineReader(file,
                   {.encoding = options.encoding, .max_record_bytes = options.max_record_bytes}),
        columns_(options.columns),
        max_depth_(options.max_depth),
        max_record_bytes_(options.max_record_bytes) {}

  Value parse(const Record& record) const override {
    thread_local JsonParser parser;
    parser.set_max_depth(max_depth_);
    const std::string_view text = record.bytes.view();
    expect_json_fits(text, max_record_bytes_);
    try {
      return columns_ ? parser.parse_fields(text, *columns_, BufferedInput::kPadding)
                      : parser.parse(text, BufferedInput::kPadding);
    } catch (const DataError& error) {
      expect_utf8(text);
      expect_whole_value(text);
      throw DataError(fmt::format("{} (in {})", error.problem(), excerpt(text)));
    }
  }

 private:
  static void expect_whole_value(std::string_view text) {
    const std::string_view trimmed = text.substr(0, text.find_last_not_of(" \t") + 1);
    if (trimmed == "{" || trimmed == "[" || trimmed.ends_with("},")) {
      throw DataError(
          "invalid JSON: each line must hold one whole value, with no comma after it. If the file "
          "is one large array, convert it, as with `jq -c '.[]'`");
    }
  }

  std::optional<std::vector<std::string>> columns_;
  std::size_t max_depth_;
  std::uint64_t max_record_bytes_;
};

}  // namespace

RecordReaderPtr read_text_lines(const FileInfo& file, const TextLinesOptions& options) {
  return std::make_unique<TextLineReader>(file, options);
}

RecordReaderPtr read_json_lines(const FileInfo& file, const JsonLinesOptions& options) {
  return std::make_unique<JsonLineReader>(file, options);
}

}  // namespace feedline::io
