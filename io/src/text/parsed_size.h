#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "feedline/core/errors.h"

// A record of many small values takes many times its bytes once it is parsed. That is worked out
// from the text, so that the memory is never taken.

namespace feedline::io {

/// The memory that a record's values may take. The floor lets a small limit admit any record that
/// fits it as text.
constexpr std::uint64_t parsed_limit(std::uint64_t max_record_bytes) {
  return std::max(2 * max_record_bytes, std::uint64_t{64} << 20U);
}

/// How many fields a row of a table may have. Each has a name and a value.
constexpr std::uint64_t most_fields(std::uint64_t max_record_bytes) {
  return parsed_limit(max_record_bytes) / 128;
}

DataError too_many_fields(std::uint64_t most);

/// Throws a DataError if the values of `json` would take more than the `parsed_limit`.
void expect_json_fits(std::string_view json, std::uint64_t max_record_bytes);

}  // namespace feedline::io
