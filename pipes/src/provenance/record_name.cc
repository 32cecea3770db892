// A record's name as a dict.

#include <fmt/core.h>

#include <stdexcept>

#include "feedline/core/object.h"
#include "feedline/pipes/internal/record_names.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

[[noreturn]] void refuse_name(const Value& value, const std::string& problem) {
  throw std::invalid_argument(fmt::format(
      "exclude takes dicts with \"source\", \"file\" and \"record\", as origins() lists them, but "
      "{} {}",
      to_string(value), problem));
}

Value text_or_none(const std::optional<std::string>& text) { return text ? Value(*text) : Value(); }

}  // namespace

RecordName RecordName::from_dict(const Value& value) {
  const Value plain = unpacked(value);
  if (plain.is_sequence()) refuse_name(value, "is a list. Join the samples' lists into one.");
  if (!plain.is(Value::Kind::kDict)) refuse_name(value, "is no dict");
  RecordName name;
  for (const auto& [key, field] : plain.as_dict()) {
    if (key == Value("source") || key == Value("file")) {
      if (field.is_none()) continue;
      if (!field.is(Value::Kind::kStr))
        refuse_name(value, "has no str or None as its " + to_string(key));
      (key == Value("source") ? name.source : name.file) = field.as_str();
    } else if (key == Value("record") || key == Value("input") || key == Value("rank")) {
      const auto number = field.is(Value::Kind::kBool) ? std::nullopt : as_whole_number(field);
      if (!number || *number < 0) refuse_name(value, "has no int from 0 as its " + to_string(key));
      (key == Value("record")  ? name.record
       : key == Value("input") ? name.input
                               : name.rank) = static_cast<std::uint64_t>(*number);
    } else {
      refuse_name(value, "has the key " + to_string(key));
    }
  }
  if (plain.as_dict().find("record") == nullptr) refuse_name(value, "has no 'record'");
  return name;
}

Value RecordName::to_dict() const {
  static const Value source_key = Value::interned("source");
  static const Value file_key = Value::interned("file");
  static const Value record_key = Value::interned("record");
  Dict fields{
      {source_key, text_or_none(source)}, {file_key, text_or_none(file)}, {record_key, record}};
  if (input > 0) fields.append("input", input);
  if (rank > 0) fields.append("rank", rank);
  return fields;
}

}  // namespace feedline::engine
