#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "text/csv_syntax.h"

// The first rows of a table, reduced to what tells its delimiter and its header.

namespace feedline::io {

inline constexpr std::size_t kRowsSampled = 100;

/// What matters about a row that is not blank.
struct RowShape {
  std::string_view text;
  std::size_t width = 0;   ///< 0 if its quotes are wrong
  std::size_t filled = 0;  ///< fields that are not blank
  std::size_t used = 0;    ///< fields up to the last that is not blank
  std::size_t numbers = 0;
  std::size_t lines = 1;
  bool starts_filled = false;
  bool repeats = false;  ///< whether two of the fields up to `used` are equal
  /// Whether its numbers could name columns: years, or a rising series.
  bool numbers_are_labels = false;
  bool gap_follows = false;
};

/// The text as read with one delimiter.
struct TrialReading {
  CsvSyntax syntax;
  std::string_view text;
  std::vector<RowShape> rows{};
  /// The lines of a last row whose quoted field goes on beyond the text.
  std::size_t lines_cut_off = 0;
  std::size_t header = 0;
  /// How many rows, from the header on, have its number of fields. 0 if it has only one.
  std::size_t agreeing = 0;
  std::size_t agreeing_lines = 0;

  std::span<const RowShape> table() const { return std::span(rows).subspan(header); }
};

/// Fills in the rows. `whole` says that no more follows `text`.
TrialReading sample_rows(std::string_view text, bool whole, const CsvSyntax& syntax);

/// Whether a space follows every delimiter of `row`.
bool is_spaced(const RowShape& row, char delimiter);

/// A sentence with commas may be as wide as the table below it. This counts what speaks for the
/// first of `rows` being one: two signs settle it, and one leaves it open.
int signs_of_sentence(std::span<const RowShape> rows, char delimiter);

}  // namespace feedline::io
