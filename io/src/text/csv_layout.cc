#include "text/csv_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "text/csv_doubts.h"
#include "text/csv_sample.h"

namespace feedline::io {
namespace {

constexpr std::size_t kMostTitles = 20;

/// The commonest number of fields above one. The earliest wins a tie.
std::size_t usual_width(const std::vector<RowShape>& rows) {
  std::map<std::size_t, std::size_t> counts;
  for (const RowShape& row : rows) counts[row.width] += row.width > 1 ? 1 : 0;
  std::size_t usual = 1;
  for (const RowShape& row : rows) {
    if (counts[row.width] > counts[usual]) usual = row.width;
  }
  return usual;
}

/// Whether `row` is a title, a comment or an empty row above a table of `width` columns.
bool is_title(const RowShape& row, std::size_t width, bool several_filled) {
  if (row.width == 0) return false;
  if (row.width == 1 || row.filled == 0) return true;
  // A spreadsheet pads a title to the width of its table.
  if (row.filled == 1 && row.starts_filled) return several_filled;
  const bool prose = row.text.starts_with('#') || row.text.find(", ") != row.text.npos;
  return row.width != width && (prose || row.gap_follows);
}

/// Whether the first row only looks like a padded title: values follow it, so it must name them.
bool names_one_column(std::span<const RowShape> rows) {
  return rows.size() > 1 && rows[0].used == 1 && rows[0].width == rows[1].width &&
         !rows[0].gap_follows && !rows[0].text.starts_with('#') && rows[1].numbers > 0 &&
         rows[1].filled > 1 && !rows[1].numbers_are_labels;
}

TrialReading read_with(std::string_view text, bool whole, const CsvSyntax& syntax,
                       bool find_titles) {
  TrialReading reading = sample_rows(text, whole, syntax);
  const auto& rows = reading.rows;
  if (rows.empty()) return reading;
  const std::size_t width = usual_width(rows);
  const bool several_filled = std::ranges::any_of(rows, [](auto& row) { return row.filled > 1; });
  std::size_t header = 0;
  find_titles = find_titles && !names_one_column(rows);
  while (find_titles && header + 1 < std::min(rows.size(), kMostTitles) &&
         (is_title(rows[header], width, several_filled) ||
          signs_of_sentence(std::span(rows).subspan(header), syntax.delimiter) > 1)) {
    ++header;
  }
  const auto table = std::span(rows).subspan(header);
  const auto agreeing =
      static_cast<std::size_t>(std::ranges::count(table, table.front().width, &RowShape::width));
  // Rows are skipped as titles only if what follows is clearly a table.
  const bool convincing = header == 0 || (agreeing > 1 && 4 * agreeing >= 3 * table.size());
  if (convincing && table.front().width > 1) {
    reading.header = header;
    reading.agreeing = agreeing;
    reading.agreeing_lines = reading.lines_cut_off;
    for (const RowShape& row : table) {
      reading.agreeing_lines += row.width == table.front().width ? row.lines : 0;
    }
  } else if (header > 0) {
    return read_with(text, whole, syntax, false);
  }
  return reading;
}

std::string shown(char delimiter) { return delimiter == '\t' ? "\\t" : std::string(1, delimiter); }

/// The reading under which most of the text agrees with the header, and then the one with fewest
/// titles. It goes by lines, since a wrong delimiter takes each line of a quoted field for a row.
TrialReading best_reading(std::string_view text, bool whole, const CsvOptions& options,
                          bool find_titles) {
  std::vector<TrialReading> readings;
  for (const char delimiter : options.delimiter ? std::string(1, *options.delimiter) : ",\t;") {
    readings.push_back(read_with(text, whole, {delimiter, options.quoting}, find_titles));
  }
  const auto rank = [](const TrialReading& one) {
    return std::tuple(std::min(one.agreeing_lines, kRowsSampled), ~one.header, one.agreeing);
  };
  std::ranges::iter_swap(readings.begin(), std::ranges::max_element(readings, {}, rank));
  const TrialReading& best = readings.front();
  if (options.delimiter) return best;
  if (best.agreeing == 0) {
    TrialReading barred = read_with(text, whole, {'|', options.quoting}, find_titles);
    return barred.agreeing > 1 ? barred : best;
  }
  const auto rival = std::ranges::find(readings.begin() + 1, readings.end(), rank(best), rank);
  if (rival != readings.end()) {
    throw DataError(fmt::format(
        R"(the fields could be separated by "{0}" or by "{1}"; pass delimiter="{0}" or delimiter="{1}")",
        shown(best.syntax.delimiter), shown(rival->syntax.delimiter)));
  }
  return best;
}

/// A file that is named as TSV and has no tab is one column, unless it is plainly another table.
bool is_one_tsv_column(const TrialReading& reading) {
  if (reading.agreeing == 0) return true;
  if (reading.header > 0) return !has_clear_titles(reading);
  if (!is_spaced(reading.rows[0], reading.syntax.delimiter) &&
      4 * reading.agreeing >= 3 * reading.rows.size()) {
    return false;
  }
  if (reading.agreeing == 1 && reading.rows.size() > 1) return true;
  if (std::ranges::any_of(reading.rows, &RowShape::numbers)) return false;
  throw DataError(fmt::format(
      R"(the file has no tab, so it could be one column, or several that are separated by "{0}"; pass delimiter="\t" or delimiter="{0}")",
      reading.syntax.delimiter));
}

TrialReading choose_reading(std::string_view text, bool whole, const CsvOptions& options,
                            char usual_delimiter, bool find_titles) {
  const auto one_column = [&] {
    return sample_rows(text, whole, {usual_delimiter, options.quoting});
  };
  if (options.delimiter) return best_reading(text, whole, options, find_titles);
  if (options.fieldnames && options.fieldnames->size() == 1) return one_column();
  if (usual_delimiter != '\t' || text.find('\t') != text.npos) {
    TrialReading best = best_reading(text, whole, options, find_titles);
    return best.agreeing == 0 ? one_column() : best;
  }
  TrialReading column = one_column();
  const bool bare_name = !column.rows.empty() && !options.fieldnames &&
                         column.rows[0].text.find_first_of(",;|") == text.npos;
  try {
    TrialReading best = best_reading(text, whole, options, find_titles);
    return is_one_tsv_column(best) ? column : best;
  } catch (const DataError&) {
    // Below a name without delimiters, a tie between two others only shows that both are text.
    if (!bare_name) throw;
    return column;
  }
}

}  // namespace

CsvLayout detect_csv_layout(std::string_view text, bool whole, const CsvOptions& options,
                            char usual_delimiter) {
  const bool find_titles = !options.skip_lines && !options.fieldnames;
  TrialReading reading = choose_reading(text, whole, options, usual_delimiter, find_titles);
  reading.syntax.spaced = !options.delimiter && !options.fieldnames && reading.agreeing > 0 &&
                          is_spaced(reading.rows[reading.header], reading.syntax.delimiter);
  if (find_titles) expect_clear_header(reading);
  CsvLayout layout{reading.syntax};
  for (const RowShape& row : reading.table()) {
    layout.columns_used = std::max(layout.columns_used, row.used);
  }
  if (reading.header > 0) {
    layout.header_offset = static_cast<std::size_t>(reading.table()[0].text.data() - text.data());
  }
  return layout;
}

}  // namespace feedline::io
