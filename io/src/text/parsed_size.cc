#include "text/parsed_size.h"

#include <fmt/core.h>

#include "feedline/core/value.h"

namespace feedline::io {
namespace {

/// What a list, dict or str takes beside its place in its parent and its contents.
constexpr std::uint64_t kBoxSize = 32;

/// The most that one byte adds, which an opening bracket does.
constexpr std::uint64_t kMostPerByte = sizeof(Value) + kBoxSize;

std::uint64_t parsed_size(std::string_view json) {
  std::uint64_t size = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char mark = json[at];
    if (mark == ',' || mark == ':') {
      size += sizeof(Value);
    } else if (mark == '[' || mark == '{' || mark == 'N' || mark == 'I') {
      // The parser holds NaN and Infinity as strings for a while.
      size += kMostPerByte;
    } else if (mark == '"') {
      const std::size_t start = at++;
      while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
      // A key is shared among the objects that repeat it.
      if (at + 1 >= json.size() || json[at + 1] != ':') size += sizeof(Value) + at - start;
    }
  }
  return size;
}

}  // namespace

DataError too_many_fields(std::uint64_t most) {
  return DataError(fmt::format(
      "the row has more than {} fields, which would take too much memory; raise max_record_bytes "
      "if that is intended",
      most));
}

void expect_json_fits(std::string_view json, std::uint64_t max_record_bytes) {
  const std::uint64_t limit = parsed_limit(max_record_bytes);
  if (json.size() <= limit / kMostPerByte) return;
  const std::uint64_t size = parsed_size(json);
  if (size <= limit) return;
  throw DataError(fmt::format(
      "the JSON has so many values that its {} bytes would take {} once parsed, and the limit for "
      "that is {}; raise max_record_bytes to {} if that is intended",
      json.size(), size, limit, (size + 1) / 2));
}

}  // namespace feedline::io
