#include "text/csv_sample.h"

#include <algorithm>
#include <string>
#include <utility>

#include "text/strings.h"

namespace feedline::io {
namespace {

bool is_number(std::string_view field) {
  return field.find_first_not_of("0123456789+-., eE") == field.npos &&
         field.find_first_of("0123456789") < field.find_first_of("eE");
}

bool are_labels(std::vector<std::string_view> numbers) {
  for (auto& number : numbers) number.remove_prefix(number.find_first_not_of(' '));
  const auto is_year = [](std::string_view number) {
    return number.size() == 4 && (number.starts_with("19") || number.starts_with("20"));
  };
  const auto order = [](std::string_view number) {
    return std::pair(std::min(number.find('.'), number.size()), number);
  };
  const bool rising =
      std::ranges::adjacent_find(numbers, std::ranges::greater_equal(), order) == numbers.end();
  return !numbers.empty() &&
         (std::ranges::all_of(numbers, is_year) ||
          (rising && (numbers.size() > 2 || (numbers.size() == 2 && numbers[1] == "1"))));
}

void describe_fields(std::vector<std::string_view>& fields, RowShape& shape) {
  shape.width = fields.size();
  shape.starts_filled = !is_blank(fields.front());
  while (!fields.empty() && is_blank(fields.back())) fields.pop_back();
  shape.used = fields.size();
  shape.filled = shape.used - static_cast<std::size_t>(std::ranges::count_if(fields, is_blank));
  std::vector<std::string_view> numbers;
  std::ranges::copy_if(fields, std::back_inserter(numbers), is_number);
  shape.numbers = numbers.size();
  shape.numbers_are_labels = are_labels(std::move(numbers));
  std::ranges::sort(fields);
  shape.repeats = std::ranges::adjacent_find(fields) != fields.end();
}

}  // namespace

TrialReading sample_rows(std::string_view text, bool whole, const CsvSyntax& syntax) {
  TrialReading reading{syntax, text};
  std::vector<RowShape>& rows = reading.rows;
  std::vector<std::string_view> fields;
  std::string scratch;
  while (!text.empty() && rows.size() < kRowsSampled) {
    const CsvSyntax::Row row = syntax.measure(text);
    if (row.size == text.size() && !whole && !rows.empty()) {
      reading.lines_cut_off = static_cast<std::size_t>(std::ranges::count(text, '\n'));
      break;
    }
    RowShape shape{.text = text.substr(0, row.size), .lines = row.lines};
    text.remove_prefix(row.extent);
    if (is_blank(shape.text)) {
      if (!rows.empty()) rows.back().gap_follows = true;
      continue;
    }
    if (syntax.split(shape.text, fields, scratch)) describe_fields(fields, shape);
    rows.push_back(shape);
  }
  return reading;
}

bool is_spaced(const RowShape& row, char delimiter) {
  for (std::size_t at = 0; (at = row.text.find(delimiter, at)) != row.text.npos;) {
    if (!row.text.substr(++at).starts_with(' ')) return false;
  }
  return true;
}

int signs_of_sentence(std::span<const RowShape> rows, char delimiter) {
  if (rows.size() < 3) return 0;
  const RowShape& row = rows[0];
  const RowShape& next = rows[1];
  const bool names_follow = next.width == row.width && next.filled == next.width &&
                            next.numbers == 0 && !is_spaced(next, delimiter);
  if (!names_follow || !is_spaced(row, delimiter)) return 0;
  return int{row.text.starts_with('#')} + int{row.gap_follows && !next.gap_follows} +
         int{rows[2].numbers > 0};
}

}  // namespace feedline::io
