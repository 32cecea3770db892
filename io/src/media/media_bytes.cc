#include "media/media_bytes.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::io::media {
namespace {

constexpr std::uint64_t kSmallestBlock = 64 << 10;

/// A request to a server costs far more than a read of the disk, so remote blocks grow while the
/// reading goes straight on, and more of them are kept.
constexpr std::uint64_t kLargestRemoteBlock = 2 << 20;
constexpr std::size_t kMostHeldRemote = 8 << 20;
constexpr std::size_t kMostHeldLocal = 256 << 10;

}  // namespace

MediaBytes::MediaBytes(const std::variant<std::string_view, FileInfo>& source) {
  if (const auto* file = std::get_if<FileInfo>(&source)) {
    info_ = *file;
  } else {
    memory_ = std::get<std::string_view>(source);
    info_.size = memory_.size();
  }
  widen();
}

void MediaBytes::narrow(std::uint64_t offset, std::uint64_t size) {
  offset = std::min(offset, size_);
  start_ += offset;
  size_ = std::min(size, size_ - offset);
}

std::string_view MediaBytes::at(std::uint64_t offset, std::uint64_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  if (info_.path.empty() && overlays_.empty()) return memory_.substr(start_ + offset, count);
  // Only these formats are read at once.
  constexpr std::uint64_t kMostAtOnce = std::uint64_t{2} << 30U;
  if (count > kMostAtOnce) throw DataError("an MP3 or Ogg file may have at most 2 GiB");
  last_read_.resize(count);
  read(offset, std::as_writable_bytes(std::span(last_read_)));
  return last_read_;
}

std::size_t MediaBytes::read(std::uint64_t offset, std::span<std::byte> out) {
  if (offset >= size_) return 0;
  out = out.first(std::min<std::uint64_t>(out.size(), size_ - offset));
  offset += start_;
  if (info_.path.empty()) {
    std::memcpy(out.data(), memory_.data() + offset, out.size());
  } else {
    fetch(offset, out);
  }
  for (const auto& [first, text] : overlays_) {
    const std::uint64_t end = std::min(first + text.size(), offset + out.size());
    for (std::uint64_t at = std::max(first, offset); at < end; ++at) {
      out[at - offset] = static_cast<std::byte>(text[at - first]);
    }
  }
  return out.size();
}

void MediaBytes::fetch(std::uint64_t offset, std::span<std::byte> out) {
  for (std::span<std::byte> rest = out; !rest.empty();) {
    const Block& block = block_at(offset, rest.size());
    const std::size_t count = std::min<std::uint64_t>(rest.size(), block.end() - offset);
    std::memcpy(rest.data(), block.bytes.data() + (offset - block.offset), count);
    rest = rest.subspan(count);
    offset += count;
  }
}

const MediaBytes::Block& MediaBytes::block_at(std::uint64_t offset, std::size_t wanted) {
  const auto holds = [&](const Block& block) {
    return block.offset <= offset && offset < block.end();
  };
  if (const auto found = std::ranges::find_if(blocks_, holds); found != blocks_.end()) {
    blocks_.splice(blocks_.begin(), blocks_, found);
    return blocks_.front();
  }
  check_interrupt();
  const bool remote = is_url(info_.path);
  if (offset < run_end_ || offset > run_end_ + kSmallestBlock) run_ = 0;
  const std::uint64_t size =
      std::clamp<std::uint64_t>(std::max<std::uint64_t>(wanted, run_), kSmallestBlock,
                                remote ? kLargestRemoteBlock : kSmallestBlock);
  while (!blocks_.empty() && held_ + size > (remote ? kMostHeldRemote : kMostHeldLocal)) {
    held_ -= blocks_.back().bytes.size();
    blocks_.pop_back();
  }
  Block block{offset, Buffer::allocate(std::min(size, info_.size - offset))};
  if (!file_) file_ = open_file(info_);
  file_->read_at(offset, block.bytes.span());
  held_ += block.bytes.size();
  run_ += block.bytes.size();
  run_end_ = block.end();
  return blocks_.emplace_front(std::move(block));
}

void MediaBytes::rest() noexcept {
  file_.reset();
  std::string().swap(last_read_);
  blocks_.clear();
  held_ = run_ = run_end_ = 0;
}

}  // namespace feedline::io::media
