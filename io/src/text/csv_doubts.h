#pragma once

#include "text/csv_sample.h"

namespace feedline::io {

/// Whether what `reading` passes over cannot well be the header itself: that of a single column
/// whose values hold delimiters, or one with unnamed columns.
bool has_clear_titles(const TrialReading& reading);

/// Throws a DataError that names the doubt and its option, unless the header is plainly one.
void expect_clear_header(const TrialReading& reading);

}  // namespace feedline::io
