#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/io/internal/compression.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

/// A file's contents, unpacked, through a window that moves forward. Making one never waits.
///
/// It fetches chunks that end at fixed offsets, so the bytes that come before an error are the same
/// however the file was read up to there.
class BufferedInput {
 public:
  /// This many bytes after the window, and after what `take` returns, may be read.
  static constexpr std::size_t kPadding = 64;

  struct Options {
    /// Set for text, which is turned into UTF-8. Empty to go by the file's start.
    std::optional<std::string> encoding{};
    Compression (*detect)(std::string_view head) = compression_of;
  };

  BufferedInput(FileInfo file, Options options);

  /// For jumping through a plain file: it stays open, and is read in small chunks.
  static BufferedInput skim(const FileInfo& file);

  /// The bytes from `offset()` on that are at hand.
  std::string_view window() const noexcept { return buffer_.view().substr(begin_, end_ - begin_); }
  std::uint64_t offset() const noexcept { return fetched_ - (end_ - begin_); }
  /// What the text is converted from, once some has been read. Empty for UTF-8.
  const std::string& encoding() const noexcept { return encoding_; }
  bool failed() const noexcept { return error_ != nullptr; }

  /// Widens the window by a chunk. Returns false at the end. Throws DataError.
  bool extend();

  /// Widens the window to at least `size` bytes. Returns false if the file ends first.
  bool require(std::size_t size);

  /// Moves past `size` bytes of the window. `take` returns them, keeping their whole chunk alive.
  void drop(std::size_t size) noexcept { begin_ += size; }
  Buffer take(std::size_t size);

  /// Copies the next bytes. Returns false if the file ends first.
  bool read(std::span<std::byte> out);

  /// Moves forward to `target`. Returns false if the file ends first.
  bool skip_to(std::uint64_t target);

 private:
  BufferedInput(std::unique_ptr<File> skimmed, FileInfo file);

  void recognise();
  void make_room(std::size_t size);
  std::size_t fetch(std::span<std::byte> out);

  FileInfo file_;
  Options options_;
  std::size_t chunk_size_;
  /// The bytes come from one of these two.
  StreamPtr stream_;
  std::unique_ptr<File> skimmed_;
  std::string encoding_;
  bool recognised_ = false;
  /// Whether offsets in the contents are offsets in the file.
  bool seekable_ = false;
  /// Thrown only once the bytes that were read before it have been asked for.
  std::exception_ptr error_;

  Buffer buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t fetched_ = 0;
};

}  // namespace feedline::io
