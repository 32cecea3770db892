#include "text/csv_syntax.h"

#include <algorithm>

#include "text/parsed_size.h"

namespace feedline::io {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

/// The mark that closes the field whose opening mark is at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != kNone && text.substr(at + 1).starts_with('"')) at = text.find('"', at + 2);
  return at;
}

std::uint64_t count_line_breaks(std::string_view text) {
  return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
}

/// Appends `text` with each pair of marks as one, and returns that part of `out`.
std::string_view unescape(std::string_view text, std::string& out) {
  const std::size_t start = out.size();
  for (std::size_t at = 0; (at = text.find('"')) != kNone; text.remove_prefix(at + 2)) {
    out.append(text.substr(0, at + 1));
  }
  return std::string_view(out.append(text)).substr(start);
}

}  // namespace

bool CsvSyntax::starts_field(std::string_view text, std::size_t at) const {
  if (spaced && at > 1 && text[at - 1] == ' ') --at;
  return at == 0 || text[at - 1] == delimiter;
}

CsvSyntax::Row CsvSyntax::measure(std::string_view text) const {
  Row row;
  std::size_t at = 0;
  for (; at < text.size() && text[at] != '\n' && text[at] != '\r'; ++at) {
    if (text[at] != '"' || !quoting || !starts_field(text, at)) continue;
    const std::size_t close = closing_quote(text, at);
    if (close == kNone) return {.size = text.size(), .extent = text.size(), .open_quote = true};
    row.lines += count_line_breaks(text.substr(at, close - at));
    at = close;
  }
  row.size = at;
  row.extent = std::min(text.size(), at + (text.substr(at).starts_with("\r\n") ? 2 : 1));
  return row;
}

bool CsvSyntax::split(std::string_view row, std::vector<std::string_view>& fields,
                      std::string& scratch) const {
  fields.clear();
  scratch.clear();
  // With this much room, appending a field never invalidates the view of an earlier one.
  scratch.reserve(row.size());
  while (true) {
    std::size_t end = 0;
    if (quoting && row.starts_with('"')) {
      const std::size_t close = closing_quote(row, 0);
      end = close + 1;
      if (close == kNone || (end < row.size() && row[end] != delimiter)) return false;
      const std::string_view inside = row.substr(1, close - 1);
      fields.push_back(inside.find('"') == kNone ? inside : unescape(inside, scratch));
    } else {
      end = row.find(delimiter);
      fields.push_back(row.substr(0, end));
    }
    if (end >= row.size()) return true;
    if (fields.size() == most_fields) throw too_many_fields(most_fields);
    row.remove_prefix(end + 1);
    if (spaced && row.starts_with(' ')) row.remove_prefix(1);
  }
}

}  // namespace feedline::io
