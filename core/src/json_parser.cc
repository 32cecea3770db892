#include "feedline/core/internal/json_parser.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <array>
#include <charconv>
#include <functional>
#include <limits>
#include <unordered_map>

#include "feedline/core/errors.h"
#include "feedline/core/internal/surrogates.h"

namespace feedline {
namespace {

namespace dom = simdjson::dom;

// simdjson refuses NaN, the infinities, long integers and halves of surrogate pairs. A document
// that has some is parsed again with each disguised as a null character and what follows it: "#"
// and the number, or a code point's four digits. The document's own null characters are disguised
// too.
constexpr std::string_view kEscapedNull = R"(\u0000)";
constexpr std::string_view kNumberTag("\0#", 2);

/// Python refuses more, since the time to convert them grows with their square.
constexpr std::size_t kMostDigits = 4300;

/// simdjson keeps about 14 times the bytes of the largest document that it has parsed.
constexpr std::size_t kLargestCapacityKept = std::size_t{16} << 20U;

/// The number that `word` stands for, if it is one that simdjson would refuse.
std::optional<Value> unusual_number(std::string_view word) {
  using Limits = std::numeric_limits<double>;
  if (word == "NaN") return Limits::quiet_NaN();
  if (word == "Infinity") return Limits::infinity();
  if (word == "-Infinity") return -Limits::infinity();
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc::result_out_of_range || end != word.end()) return std::nullopt;
  if (word.starts_with('0') || word.starts_with("-0")) return std::nullopt;
  return ObjectPtr(std::make_shared<BigInteger>(std::string(word)));
}

char32_t hexadecimal(std::string_view digits) {
  std::uint16_t number = 0;
  const bool valid = std::from_chars(digits.begin(), digits.end(), number, 16).ptr == digits.end();
  return valid ? number : U'?';
}

/// The code of the `\u` escape that `text` starts with, or else that of an ordinary character.
char32_t escaped_code(std::string_view text) {
  return text.size() >= 6 && text.starts_with("\\u") ? hexadecimal(text.substr(2, 4)) : U'?';
}

void disguise_string(std::string_view text, std::string& out) {
  for (std::size_t at = 0; (at = text.find('\\')) != text.npos;) {
    const char32_t code = escaped_code(text.substr(at));
    const bool paired = code >> 10U == 0x36 && escaped_code(text.substr(at + 6)) >> 10U == 0x37;
    out += text.substr(0, at + (paired ? 12 : 2));
    if (!paired && (code == 0 || is_surrogate(code))) out += "0000";
    text.remove_prefix(std::min(text.size(), at + (paired ? 12 : 2)));
  }
  out += text;
}

std::string disguise(std::string_view text) {
  std::string out;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    if (text[at] == '"') {
      for (end = at + 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
      disguise_string(text.substr(at, ++end - at), out);
      continue;
    }
    end = std::max(text.find_first_of("\"{}[],: \t\r\n", at), at + 1);
    const std::string_view word = text.substr(at, end - at);
    const auto is_key = [&] {
      const std::size_t next = text.find_first_not_of(" \t\r\n", end);
      return next != text.npos && text[next] == ':';
    };
    if (unusual_number(word) && !is_key()) {
      out += fmt::format("\"{}#{}\"", kEscapedNull, word);
    } else {
      out += word;
    }
  }
  return out;
}

std::string reveal_string(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; (at = text.find('\0')) != text.npos; text.remove_prefix(at + 5)) {
    out += text.substr(0, at);
    append_code_point(hexadecimal(text.substr(at + 1, 4)), out);
  }
  return out.append(text);
}

Value reveal(std::string_view text) {
  if (!text.starts_with(kNumberTag)) return reveal_string(text);
  const std::string_view word = text.substr(kNumberTag.size());
  const std::size_t digits = word.size() - (word.starts_with('-') ? 1 : 0);
  if (digits > kMostDigits) {
    throw DataError(
        fmt::format("an integer has {} digits, and at most {} are read; write it as a string",
                    digits, kMostDigits));
  }
  return *unusual_number(word);
}

}  // namespace

bool BigInteger::equals(const Object& other) const {
  const auto* integer = dynamic_cast<const BigInteger*>(&other);
  return integer != nullptr && integer->digits_ == digits_;
}

struct JsonParser::Impl {
  /// What `read` makes of the document.
  Value with_document(std::string_view text, std::size_t readable_after, const auto& read) {
    const auto shrink = [](Impl* self) {
      if (self->parser.capacity() > kLargestCapacityKept) self->parser = dom::parser();
    };
    const std::unique_ptr<Impl, decltype(shrink)> done(this, shrink);
    if (parser.max_depth() != max_depth + 1 &&
        parser.allocate(4096, max_depth + 1) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
    return read(load(text, readable_after));
  }

  dom::element load(std::string_view text, std::size_t readable_after) {
    dom::element root;
    const bool needs_copy = readable_after < simdjson::SIMDJSON_PADDING;
    auto error = parser.parse(text.data(), text.size(), needs_copy).get(root);
    disguised = error != simdjson::SUCCESS && error != simdjson::DEPTH_ERROR;
    if (disguised) error = parser.parse(disguise(text)).get(root);
    if (error == simdjson::DEPTH_ERROR) throw too_deep();
    if (error != simdjson::SUCCESS) {
      throw DataError(fmt::format("invalid JSON: {}", simdjson::error_message(error)));
    }
    return root;
  }

  DataError too_deep() const {
    return DataError(fmt::format(
        "the JSON is nested more than {} deep; raise max_depth if that is intended", max_depth));
  }

  /// Records repeat their keys, so sharing recent ones saves an allocation for each field.
  const Value& key(std::string_view text) {
    Value& known = keys[std::hash<std::string_view>{}(text) % keys.size()];
    if (known.is_none() || known.as_str() != text) known = Value::interned(text);
    return known;
  }

  const Value& key_of(const dom::key_value_pair& field) {
    return disguised ? key(reveal_string(field.key)) : key(field.key);
  }

  /// `depth` counts the arrays and objects around `element`.
  Value convert(dom::element element, std::size_t depth) {
    using Type = dom::element_type;
    switch (element.type()) {
      case Type::OBJECT:
        return convert_object(element.get_object().value_unsafe(), depth + 1);
      case Type::ARRAY:
        return convert_array(element.get_array().value_unsafe(), depth + 1);
      case Type::STRING: {
        const std::string_view text = element.get_string().value_unsafe();
        return disguised ? reveal(text) : Value(text);
      }
      case Type::INT64:
        return element.get_int64().value_unsafe();
      case Type::UINT64:
        return *unusual_number(std::to_string(element.get_uint64().value_unsafe()));
      case Type::DOUBLE:
        return element.get_double().value_unsafe();
      case Type::BOOL:
        return element.get_bool().value_unsafe();
      default:
        return {};
    }
  }

  Value convert_array(dom::array array, std::size_t depth) {
    // simdjson's own count leaves out empty arrays and objects.
    if (depth > max_depth) throw too_deep();
    List items;
    items.reserve(array.size());
    for (const dom::element item : array) items.push_back(convert(item, depth));
    return items;
  }

  /// Of two fields with one name, the first gives the place and the last the value.
  Value convert_object(dom::object object, std::size_t depth) {
    constexpr std::size_t kMostSearched = 32;
    if (depth > max_depth) throw too_deep();
    Dict fields;
    fields.reserve(object.size());
    std::unordered_map<std::string_view, std::ptrdiff_t> places;
    for (const auto field : object) {
      Value value = convert(field.value, depth);
      if (object.size() <= kMostSearched) {
        fields.set(key_of(field), std::move(value));
      } else if (const auto [place, fresh] = places.emplace(field.key, fields.size()); fresh) {
        fields.append(key_of(field), std::move(value));
      } else {
        fields.begin()[place->second].second = std::move(value);
      }
    }
    return fields;
  }

  Value pick(dom::element root, std::span<const std::string> names) {
    dom::object object;
    if (root.get(object) != simdjson::SUCCESS) {
      throw DataError("the value is no JSON object, so it has no columns");
    }
    Dict fields;
    fields.reserve(names.size());
    for (const std::string& name : names) {
      std::optional<dom::element> found;
      for (const auto field : object) {
        if (disguised ? reveal_string(field.key) == name : field.key == name) found = field.value;
      }
      if (!found) throw DataError(fmt::format("the object has no field '{}'", name));
      Value value = convert(*found, 1);
      fields.append(key(name), std::move(value));
    }
    return fields;
  }

  dom::parser parser;
  std::size_t max_depth = 0;
  bool disguised = false;
  std::array<Value, 64> keys;
};

JsonParser::JsonParser(std::size_t max_depth) : impl_(std::make_unique<Impl>()) {
  set_max_depth(max_depth);
}

JsonParser::~JsonParser() = default;

void JsonParser::set_max_depth(std::size_t max_depth) { impl_->max_depth = max_depth; }

Value JsonParser::parse(std::string_view text, std::size_t readable_after) {
  return impl_->with_document(text, readable_after,
                              [&](dom::element root) { return impl_->convert(root, 0); });
}

Value JsonParser::parse_fields(std::string_view text, std::span<const std::string> names,
                               std::size_t readable_after) {
  return impl_->with_document(text, readable_after,
                              [&](dom::element root) { return impl_->pick(root, names); });
}

Value parse_json(std::string_view text) {
  thread_local JsonParser parser;
  return parser.parse(text);
}

}  // namespace feedline
