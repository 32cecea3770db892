#include "text/csv_doubts.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "feedline/core/errors.h"
#include "text/encoding.h"

namespace feedline::io {
namespace {

using Rows = std::span<const RowShape>;

bool has_digit(const RowShape& row) {
  return row.text.find_first_of("0123456789") != row.text.npos;
}

/// Whether the first row has years or a rising series, and no other row does.
bool starts_with_labels(Rows table) {
  return table[0].numbers_are_labels && table.size() > 1 &&
         std::ranges::none_of(table.subspan(1), &RowShape::numbers_are_labels);
}

/// Whether the first row differs from the others as names do from values. A delimiter with a space
/// after it is common in prose, so it takes more rows to tell.
bool starts_with_names(Rows table, char delimiter) {
  const Rows body = table.subspan(1);
  const auto numeric = std::ranges::count_if(
      body, [&](const RowShape& row) { return row.numbers > table[0].numbers; });
  if (body.size() < 3 && is_spaced(table[0], delimiter)) return false;
  return (numeric > 0 && 2 * numeric >= std::ssize(body)) || starts_with_labels(table) ||
         (body.size() >= 3 && !has_digit(table[0]) && std::ranges::all_of(body, has_digit));
}

bool starts_with_values(Rows table) {
  if (!table[0].starts_filled || table[0].numbers == 0 || starts_with_labels(table)) return false;
  return table.size() == 1 ? table[0].numbers == table[0].filled
                           : table[0].numbers >= table[1].numbers && table[1].numbers > 0;
}

/// A spreadsheet may have headings for groups of columns above their names. Such a row has gaps or
/// repeats, and is followed by one of words in a table of numbers.
bool starts_with_headings(Rows table) {
  const bool has_gap = table[0].starts_filled && table[0].filled < table[0].width;
  return table.size() >= 3 && (has_gap || table[0].repeats) && table[1].filled == table[0].width &&
         table[1].numbers == 0 && table[2].numbers > 0;
}

/// In a single column, only what follows can show that the first line is a title.
bool starts_with_lone_title(Rows table) {
  if (table.size() < 3 || table[0].used != 1 || table[1].numbers > 0) return false;
  const std::string_view first = table[0].text;
  if (first.starts_with("# ") || first.starts_with("```")) return true;
  if (table[0].gap_follows && !table[1].gap_follows) return true;
  if (first.find(' ') == first.npos) return false;
  // Several words, above an empty cell and then a name, or above a name and then numbers.
  return table[1].filled == 0 ? table[2].filled > 0 && table[2].numbers == 0
                              : std::ranges::all_of(table.subspan(2), &RowShape::numbers);
}

[[noreturn]] void doubt(const RowShape& row, std::string_view question, std::string_view remedy) {
  throw DataError(fmt::format("{} {}. {}", excerpt(row.text), question, remedy));
}

std::uint64_t lines_above(const TrialReading& reading, const RowShape& row) {
  std::string_view above(reading.text.data(), row.text.data());
  std::uint64_t lines = 0;
  for (CsvSyntax::Row line; !above.empty(); above.remove_prefix(line.extent), ++lines) {
    line = CsvSyntax{.quoting = false}.measure(above);
  }
  return lines;
}

}  // namespace

bool has_clear_titles(const TrialReading& reading) {
  const char delimiter = reading.syntax.delimiter;
  const Rows titles = std::span(reading.rows).first(reading.header);
  const Rows table = reading.table();
  const RowShape& first = titles.front();
  const RowShape& header = table.front();
  // Rows that end in a delimiter are wider than their header.
  const bool fits_the_rows = first.used == header.used && header.used < header.width;
  if (titles.size() == 1 && !first.gap_follows && fits_the_rows) return false;
  const bool could_name_the_rows = first.width == 1 || first.width == header.width;
  if (!could_name_the_rows || first.used != 1 || first.text.starts_with('#')) return true;

  const bool set_apart = std::ranges::any_of(titles, [](const RowShape& row) {
    return row.gap_follows || (row.width > 1 && row.filled == 0);
  });
  const bool one_word = first.width == 1 && first.text.find(' ') == first.text.npos;
  if (set_apart && !one_word && !header.gap_follows && !is_spaced(header, delimiter)) return true;
  const bool quotes_fields = std::ranges::any_of(table, [&](const RowShape& row) {
    return first.width == 1 && reading.syntax.quoting && row.width == header.width &&
           row.text.find(std::string{delimiter, '"'}) != row.text.npos;
  });
  return quotes_fields || starts_with_names(table, delimiter);
}

void expect_clear_header(const TrialReading& reading) {
  if (reading.rows.empty()) return;
  const Rows table = reading.table();
  const auto skip = [&](const RowShape& row) {
    return fmt::format("skip_lines={}", lines_above(reading, row));
  };
  const auto title_or_header = [&](const RowShape& row, const RowShape& next) {
    doubt(
        row, "could be the header, or a title above it",
        fmt::format("Pass {} if it is the header{}, or {} if the header is further down", skip(row),
                    row.width == 1 && next.width > 1 && reading.syntax.delimiter == ','
                        ? R"( (with delimiter="\t" if each line is one value))"
                        : "",
                    skip(next)));
  };
  if (reading.header > 0 && (!has_clear_titles(reading) ||
                             (table[0].numbers == table[0].filled && !starts_with_labels(table)))) {
    title_or_header(reading.rows[0], table[0]);
  }
  if (starts_with_values(table)) {
    doubt(table[0], "could be the header, or a row of values",
          fmt::format("Pass {} if it is the header, or fieldnames if the file has none",
                      skip(table[0])));
  }
  const bool single_column = reading.agreeing == 0;
  if (single_column ? starts_with_lone_title(table)
                    : starts_with_headings(table) ||
                          signs_of_sentence(table, reading.syntax.delimiter) == 1) {
    title_or_header(table[0], table[1]);
  }
}

}  // namespace feedline::io
