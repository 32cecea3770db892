#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/file.h"

namespace feedline::io::media {

/// All that FFmpeg ever reads: bytes in memory, or one file by ranges. For one thread at a time.
class MediaBytes {
 public:
  /// `bytes` must outlive this object.
  explicit MediaBytes(std::string_view bytes) : memory_(bytes), size_(bytes.size()) {}

  /// The file's size must be known.
  explicit MediaBytes(FileInfo file);

  std::uint64_t size() const noexcept { return size_; }

  /// Fills `out` as far as there are bytes, and returns how far. Throws DataError.
  std::size_t read(std::uint64_t offset, std::span<std::byte> out);

  /// From now on, the bytes at `offset` read as `text`, which must outlive this object.
  void overlay(std::uint64_t offset, std::string_view text) {
    overlays_.emplace_back(offset, text);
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
  std::uint64_t size_;
  std::vector<std::pair<std::uint64_t, std::string_view>> overlays_;
  FileInfo info_;
  std::unique_ptr<File> file_;
  std::list<Block> blocks_;  ///< the most recently used is first
  std::size_t held_ = 0;
  std::uint64_t run_ = 0;  ///< how much was fetched without a jump, up to `run_end_`
  std::uint64_t run_end_ = 0;
};

}  // namespace feedline::io::media
