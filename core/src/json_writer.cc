#include <fmt/core.h>

#include <cmath>

#include "feedline/core/errors.h"
#include "feedline/core/internal/surrogates.h"
#include "feedline/core/json.h"

namespace feedline {
namespace {

using Kind = Value::Kind;

void write_string(std::string_view text, std::string& out) {
  out += '"';
  for (const char32_t point : code_points(text)) {
    if (point < 0x20 || is_surrogate(point)) {
      out += fmt::format("\\u{:04x}", std::uint32_t{point});
      continue;
    }
    if (point == '"' || point == '\\') out += '\\';
    append_code_point(point, out);
  }
  out += '"';
}

void write_float(double number, std::string& out) {
  if (!std::isfinite(number)) throw TypeError(fmt::format("JSON cannot hold {}", number));
  const std::string text = fmt::format("{}", number);
  out += text;
  if (text.find_first_of(".e") == std::string::npos) out += ".0";
}

void write(const Value& value, std::string& out) {
  const char* separator = "";
  if (value.is_sequence()) {
    out += '[';
    for (const Value& item : value.as_list()) {
      out += std::exchange(separator, ",");
      write(item, out);
    }
    out += ']';
  } else if (value.is(Kind::kDict)) {
    out += '{';
    for (const auto& [key, field] : value.as_dict()) {
      if (!key.is(Kind::kStr)) throw TypeError("JSON cannot hold a key of type " + key.type_name());
      out += std::exchange(separator, ",");
      write_string(key.as_str(), out);
      out += ':';
      write(field, out);
    }
    out += '}';
  } else if (value.is(Kind::kStr)) {
    write_string(value.as_str(), out);
  } else if (value.is(Kind::kFloat)) {
    write_float(value.as_float(), out);
  } else if (value.is(Kind::kInt)) {
    out += std::to_string(value.as_int());
  } else if (value.is(Kind::kBool)) {
    out += value.as_bool() ? "true" : "false";
  } else if (value.is_none()) {
    out += "null";
  } else {
    throw TypeError("JSON cannot hold a value of type " + value.type_name());
  }
}

}  // namespace

std::string to_json(const Value& value) {
  std::string out;
  write(value, out);
  return out;
}

}  // namespace feedline
