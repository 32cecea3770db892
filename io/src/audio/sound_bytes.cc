#include "audio/sound_bytes.h"

#include <algorithm>
#include <span>
#include <variant>

#include "feedline/core/errors.h"

namespace feedline::io {

SoundBytes::SoundBytes(const EncodedAudio::Source& source)
    : file_(std::visit([](const auto& one) { return media::MediaBytes(one); }, source)),
      size_(file_.size()) {
  if (const auto* bytes = std::get_if<std::string_view>(&source)) memory_ = *bytes;
}

std::string_view SoundBytes::at(std::uint64_t offset, std::uint64_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  if (!memory_.empty()) return memory_.substr(start_ + offset, count);
  constexpr std::uint64_t kMostAtOnce = std::uint64_t{2} << 30U;
  if (count > kMostAtOnce) throw DataError("an MP3 or Ogg file may have at most 2 GiB");
  last_read_.resize(count);
  file_.read(start_ + offset, std::as_writable_bytes(std::span(last_read_)));
  return last_read_;
}

void SoundBytes::narrow(std::uint64_t offset, std::uint64_t size) {
  offset = std::min(offset, size_);
  start_ += offset;
  size_ = std::min(size, size_ - offset);
}

std::uint64_t id3_size(std::string_view bytes) {
  constexpr std::uint64_t kHeader = 10;
  if (bytes.size() < kHeader || !bytes.starts_with("ID3")) return 0;
  std::uint64_t size = 0;
  for (const char seven_bits : bytes.substr(6, 4)) size = size << 7U | (seven_bits & 0x7f);
  const bool has_footer = (bytes[5] & 0x10) != 0;
  return size + (has_footer ? 2 : 1) * kHeader;
}

}  // namespace feedline::io
