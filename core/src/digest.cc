#include "feedline/core/internal/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <bit>

#include "feedline/core/internal/surrogates.h"
#include "feedline/core/object.h"
#include "feedline/core/random.h"

namespace feedline {
namespace {

/// What Python's `ascii` gives for a str.
std::string ascii_literal(std::string_view text) {
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  std::string out(1, quote);
  for (const std::uint32_t point : code_points(text)) {
    if (const std::size_t named = std::u32string_view(U"\t\n\r\\").find(point); named < 4) {
      out += {'\\', "tnr\\"[named]};
    } else if (point < 0x20 || point > 0x7e) {
      const int digits = point < 0x100 ? 2 : point < 0x10000 ? 4 : 8;
      out += fmt::format("\\{}{:0{}x}", "xuU"[digits / 4], point, digits);
    } else {
      if (static_cast<char>(point) == quote) out += '\\';
      out += static_cast<char>(point);
    }
  }
  return out + quote;
}

}  // namespace

Digest& Digest::add_number(std::uint64_t number) noexcept {
  state_ = derive(state_, number);
  return *this;
}

Digest& Digest::add_text(std::string_view bytes) noexcept {
  return add_number(XXH3_64bits(bytes.data(), bytes.size()));
}

Digest& Digest::add_value(const Value& value, Objects objects) {
  using Kind = Value::Kind;
  // Saved states know a list's str with half a surrogate pair as a Python object.
  if (objects == Objects::kByIdentity && value.is(Kind::kStr) && has_surrogate(value.as_str())) {
    add_number(static_cast<std::uint64_t>(Kind::kObject));
    return add_text("str").add_text(ascii_literal(value.as_str()));
  }
  add_number(static_cast<std::uint64_t>(value.kind()));
  switch (value.kind()) {
    case Kind::kNone:
      return *this;
    case Kind::kBool:
      return add_number(value.as_bool() ? 1 : 0);
    case Kind::kInt:
      return add_number(static_cast<std::uint64_t>(value.as_int()));
    case Kind::kFloat:
      return add_number(std::bit_cast<std::uint64_t>(value.as_float()));
    case Kind::kStr:
      return add_text(value.as_str());
    case Kind::kBytes:
      return add_text(value.as_bytes().view());
    case Kind::kTensor:
      return add_text(value.as_tensor().contiguous().storage().view());
    case Kind::kObject: {
      const auto contents = value.as_object()->unpack();
      if (contents) return add_value(*contents, objects);
      add_text(value.type_name());
      return objects == Objects::kByType ? *this : add_text(value.as_object()->identity());
    }
    case Kind::kDict: {
      // A sum, since equal dicts may list their fields in different orders.
      std::uint64_t sum = 0;
      for (const auto& [key, field] : value.as_dict()) {
        sum += Digest().add_value(key, objects).add_value(field, objects).value();
      }
      return add_number(sum);
    }
    default:
      for (const Value& item : value.as_list()) add_value(item, objects);
      return add_number(value.as_list().size());
  }
}

std::string Digest::hex() const { return fmt::format("{:016x}", state_); }

}  // namespace feedline
