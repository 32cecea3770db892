#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "feedline/io/internal/audio.h"
#include "media/media_bytes.h"

namespace feedline::io {

/// A sound file's bytes, which are copied only if they are not in memory. Each method throws
/// DataError.
class SoundBytes {
 public:
  explicit SoundBytes(const EncodedAudio::Source& source);

  std::uint64_t size() const noexcept { return size_; }

  /// `count` bytes from `offset` on, or as many as there are. Valid until the next call.
  std::string_view at(std::uint64_t offset, std::uint64_t count);
  std::string_view all() { return at(0, size_); }

  /// From now on, the file is only this part of itself.
  void narrow(std::uint64_t offset, std::uint64_t size);

  media::MediaBytes& whole_file() noexcept { return file_; }

 private:
  media::MediaBytes file_;
  std::string_view memory_;  ///< empty unless the source is bytes
  std::string last_read_;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
};

inline std::uint64_t big_endian_in(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

inline std::uint64_t little_endian_in(std::string_view bytes) {
  std::uint64_t number = 0;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
    number = number << 8U | static_cast<unsigned char>(*byte);
  return number;
}

/// Whether `bytes` has `mark` at `offset`, which may lie beyond its end.
inline bool has_mark(std::string_view bytes, std::size_t offset, std::string_view mark) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(mark);
}

/// The size of the ID3v2 tag that `bytes` starts with, or 0.
std::uint64_t id3_size(std::string_view bytes);

}  // namespace feedline::io
