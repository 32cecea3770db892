#include "text/csv_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "text/csv_numbers.h"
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
std::vector<std::string> column_names(std::span<const std::string_view> header) {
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
  return names;
}

class CsvRowParser {
 public:
  CsvRowParser(const CsvHeader& header, const CsvOptions& options) : syntax_(header.syntax) {
    syntax_.most_fields = most_fields(options.max_record_bytes);
    if (options.fieldnames) {
      set_names(*options.fieldnames);
      named_ = columns_ = names_.size();
    } else if (!header.text.empty()) {
      const auto& fields = fields_of(header.text, syntax_);
      set_names(column_names(fields));
      // Spreadsheets leave nameless, empty columns at the right.
      for (named_ = fields.size(); named_ > 1 && fields[named_ - 1].empty();) --named_;
      columns_ = std::clamp(header.columns_used, named_, names_.size());
    }
    // Below a single name, an empty field may be a value's last comma.
    may_be_padded_ = names_.size() > 1 || options.fieldnames;
    dtypes_.resize(names_.size());
    if (names_.empty()) return;
    for (const auto& [name, dtype] : options.dtypes) dtypes_[place_of(name)] = dtype;
  }

  Value operator()(std::string_view text) const {
    const auto& fields = fields_of(text, syntax_);
    std::size_t used = fields.size();
    while (may_be_padded_ && used > columns_ && fields[used - 1].empty()) --used;
    if (used < named_ || used > names_.size()) throw wrong_width(text, fields.size());
    Dict row;
    row.reserve(columns_);
    for (std::size_t i = 0; i < std::max(used, columns_); ++i) {
      const std::string_view cell = i < used ? fields[i] : "";
      row.append(names_[i], dtypes_[i] ? parse_cell(cell, *dtypes_[i], names_[i].as_str()) : cell);
    }
    return row;
  }

 private:
  void set_names(const std::vector<std::string>& names) {
    for (const std::string& name : names) names_.push_back(Value::interned(name));
  }

  std::size_t place_of(const std::string& name) const {
    const auto found = std::ranges::find(names_, Value(name));
    if (found != names_.end()) return static_cast<std::size_t>(found - names_.begin());
    throw DataError(
        fmt::format("dtypes names the column '{}', but the columns are {}", name, shown_names()))
        .unskippable();
  }

  std::string shown_names() const {
    constexpr std::ptrdiff_t kMostShown = 20;
    const List shown(names_.begin(), names_.begin() + std::min(std::ssize(names_), kMostShown));
    return to_string(Value(shown)) + (shown.size() < names_.size() ? "..." : "");
  }

  DataError wrong_width(std::string_view row, std::size_t width) const {
    return DataError(fmt::format(
        "the row has {} fields, but the header has {} (in {}). Quote fields that hold the "
        "delimiter, or pass delimiter or skip_lines if the header was misread as {}{}",
        width, names_.size(), excerpt(row), shown_names(),
        names_.size() == 1 && syntax_.delimiter != '\t'
            ? R"(. If each line is one value, pass delimiter="\t")"
            : ""));
  }

  CsvSyntax syntax_;
  List names_;
  /// For each name. Without a type, its cells stay text.
  std::vector<std::optional<DType>> dtypes_;
  /// A row must reach the last column that has a name in the file, and always gives `columns_`.
  std::size_t named_ = 0;
  std::size_t columns_ = 0;
  /// Whether empty fields at a row's right are padding.
  bool may_be_padded_ = false;
};

}  // namespace

RecordParser csv_parser(const CsvHeader& header, const CsvOptions& options) {
  return CsvRowParser(header, options);
}

}  // namespace feedline::io
