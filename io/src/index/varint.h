#pragma once

#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace feedline::io {

/// Takes a number in base 128 off the front of `bytes`. Nothing if it is cut short or too long.
inline std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  const char* at = bytes.data();
  try {
    const std::uint64_t number = protozero::decode_varint(&at, at + bytes.size());
    bytes.remove_prefix(static_cast<std::size_t>(at - bytes.data()));
    return number;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

}  // namespace feedline::io
