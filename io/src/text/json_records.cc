#include "text/json_records.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "feedline/core/internal/json_parser.h"
#include "files/buffered_input.h"
#include "text/encoding.h"
#include "text/parsed_size.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

constexpr std::string_view kWholeValues = "each line must hold one whole value";

/// The first lines that are not blank, trimmed, from the first that is no comment or code fence.
std::vector<std::string_view> first_lines(std::string_view text) {
  constexpr std::size_t kMostLines = 100;
  std::vector<std::string_view> lines;
  while (lines.size() < kMostLines && !(text = trim_start(text)).empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    if (!lines.empty() || line.find_first_of("/#`") != 0) lines.push_back(trim(line));
  }
  return lines;
}

bool is_no_json(std::string_view text) {
  try {
    parse_json(text);
    return false;
  } catch (const DataError&) {
    return true;
  }
}

/// Whether `line` leaves a bracket open, and `next` could go on from there.
bool is_continued(std::string_view line, std::string_view next) {
  if (line.find_first_of("[{") != 0) return false;
  JsonScanner scanner;
  scanner.feed(line);
  if (scanner.done() || scanner.in_string()) return false;
  if (line.back() == '{') return next.find_first_of("\"}") == 0;
  return line.find_last_of("[,:") == line.size() - 1 || next.find_first_of(",:]}") == 0;
}

}  // namespace

RecordParser json_parser(const JsonLinesOptions& options) {
  return [options](std::string_view text) {
    thread_local JsonParser parser;
    parser.set_max_depth(options.max_depth);
    expect_json_fits(text, options.max_record_bytes);
    try {
      return options.columns ? parser.parse_fields(text, *options.columns, BufferedInput::kPadding)
                             : parser.parse(text, BufferedInput::kPadding);
    } catch (const DataError& error) {
      expect_utf8(text);
      const std::string_view trimmed = trim(text);
      if (trimmed == "{" || trimmed == "[" || trimmed.ends_with("},")) {
        throw DataError(fmt::format(
            "invalid JSON: {}, with no comma after it. If the file is one array, read it with Json",
            kWholeValues));
      }
      throw DataError(fmt::format("{} (in {})", error.problem(), excerpt(text)));
    }
  };
}

std::size_t JsonScanner::pass_string(std::string_view text, std::size_t at) {
  if (std::exchange(escaped_, false)) ++at;
  while (in_string_ && at < text.size()) {
    const std::size_t quote = std::min(text.find('"', at), text.size());
    std::size_t backslashes = 0;
    while (quote - backslashes > at && text[quote - backslashes - 1] == '\\') ++backslashes;
    if (quote == text.size()) {
      escaped_ = backslashes % 2 == 1;
      return quote;
    }
    in_string_ = backslashes % 2 == 1;
    at = quote + 1;
  }
  return at;
}

std::size_t JsonScanner::feed(std::string_view text) {
  constexpr std::string_view kAfterValue = ",:]} \t\r\n";
  std::size_t at = 0;
  while (!done_ && at < text.size()) {
    if (in_string_) {
      at = pass_string(text, at);
      done_ = !in_string_ && depth_ == 0;
      continue;
    }
    const char mark = text[at];
    if (depth_ == 0 && kAfterValue.find(mark) != kAfterValue.npos) {
      done_ = true;
      break;
    }
    ++at;
    if (mark == '"') in_string_ = true;
    if (mark == '[' || mark == '{') ++depth_;
    if (mark == ']' || mark == '}') done_ = --depth_ == 0;
  }
  return at;
}

DataError array_is_no_json_lines() {
  return DataError(fmt::format("the file is one JSON array, but for JsonLines {}. Read the "
                               "array's items with Json",
                               kWholeValues))
      .unskippable();
}

void expect_no_json_document(std::string_view text) {
  // Most files need no closer look, since their first value ends on its line.
  JsonScanner first;
  const std::string_view value = text.substr(0, first.feed(text));
  const bool bracketed = value.starts_with('{') || value.starts_with('[');
  if (bracketed && value.find('\n') == value.npos && value.find('\r') == value.npos) return;

  const std::vector<std::string_view> lines = first_lines(text);
  if (lines.size() < 2 || !is_continued(lines[0], lines[1])) return;
  const auto fragments = std::ranges::count_if(lines, is_no_json);
  if (lines[0] != "[" && (fragments < 2 || 2 * fragments < std::ssize(lines))) return;
  if (lines[0].starts_with('[')) throw array_is_no_json_lines();
  throw DataError(
      fmt::format("the file has an object that is written over several lines, but for "
                  "JsonLines {}. If a field of it holds the samples, read them with "
                  "Json(field=...). If each object is a sample, convert them, as with `jq -c`",
                  kWholeValues))
      .unskippable();
}

}  // namespace feedline::io
