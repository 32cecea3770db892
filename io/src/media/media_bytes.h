#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/file.h"

namespace feedline::io::media {

/// All that a decoder of sound or video ever reads: bytes in memory, or one file by ranges. For one
/// thread at a time. Reading throws DataError.
class MediaBytes {
 public:
  /// Bytes must outlive this object, and a file's size must be known.
  explicit MediaBytes(const std::variant<std::string_view, FileInfo>& source);

  std::uint64_t size() const noexcept { return size_; }

  /// Fills `out` as far as there are bytes, and returns how far.
  std::size_t read(std::uint64_t offset, std::span<std::byte> out);

  /// `count` bytes from `offset` on, or as many as there are. Valid until the next call.
  std::string_view at(std::uint64_t offset, std::uint64_t count);

  /// From now on, the bytes at `offset` read as `text`.
  void overlay(std::uint64_t offset, std::string text) {
    overlays_.emplace_back(start_ + offset, std::move(text));
  }

  /// From now on, the file is only this part of itself, until `widen` makes it whole again.
  void narrow(std::uint64_t offset, std::uint64_t size);
  void widen() noexcept {
    start_ = 0;
    size_ = info_.size;
  }

  /// Closes the file and frees its blocks, until the next read.
  void rest() noexcept;

 private:
  struct Block {
    std::uint64_t offset;
    Buffer bytes;

    std::uint64_t end() const { return offset + bytes.size(); }
  };

  void fetch(std::uint64_t offset, std::span<std::byte> out);
  const Block& block_at(std::uint64_t offset, std::size_t wanted);

  std::string_view memory_;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
  std::string last_read_;
  std::vector<std::pair<std::uint64_t, std::string>> overlays_;
  FileInfo info_;  ///< has only a size if the bytes are in memory
  std::unique_ptr<File> file_;
  std::list<Block> blocks_;  ///< the most recently used is first
  std::size_t held_ = 0;
  std::uint64_t run_ = 0;  ///< how much was fetched without a jump, up to `run_end_`
  std::uint64_t run_end_ = 0;
};

}  // namespace feedline::io::media
