// What the parsers of binary formats share.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// The number that all of `bytes` make. No bytes make 0.
inline std::uint64_t big_endian_in(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8U | byte;
  return number;
}

inline std::uint64_t little_endian_in(std::string_view bytes) {
  std::uint64_t number = 0;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
    number = number << 8U | static_cast<unsigned char>(*byte);
  return number;
}

/// The number at `offset`, in the machine's byte order. All its bytes must be there.
template <class T>
T number_at(std::string_view bytes, std::size_t offset = 0) {
  T number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

/// Whether `bytes` has `mark` at `offset`, which may lie beyond its end.
inline bool has_mark(std::string_view bytes, std::size_t offset, std::string_view mark) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(mark);
}

/// Throws DataError unless `file` has all of them.
inline std::string read_bytes(const File& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace feedline::io
