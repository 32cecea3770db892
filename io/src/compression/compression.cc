#include "feedline/io/internal/compression.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "compression/codec.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/records.h"

namespace feedline::io {
namespace {

using namespace std::string_view_literals;

class Decompressor final : public Stream {
 public:
  /// `input` may be null, if `start` is all there is.
  Decompressor(Compression compression, Buffer start, StreamPtr input)
      : codec_(make_codec(compression)),
        padded_(compression != Compression::kZstd),
        input_(std::move(input)),
        buffer_(std::move(start)),
        unread_(buffer_.span()) {}

  std::size_t read(std::span<std::byte> out) override {
    const std::size_t room = out.size();
    while (out.size() == room) {
      check_interrupt();
      if (input_ && unread_.size() < kLongestHeader) refill();
      if (between_frames_ && !find_frame()) {
        if (input_) continue;
        break;
      }
      const std::size_t unread = unread_.size();
      between_frames_ = codec_->step(unread_, out);
      if (!between_frames_ && unread_.size() == unread && out.size() == room) {
        throw DataError("the compressed data ends early: the file is cut short");
      }
    }
    return room - out.size();
  }

 private:
  static constexpr std::size_t kInputSize = std::size_t{256} << 10U;
  /// ISA-L before 2.31 misreads a gzip header that comes in two pieces.
  static constexpr std::size_t kLongestHeader = std::size_t{8} << 10U;

  /// Always fills the buffer, so that the output before some damage does not depend on how the
  /// input happens to arrive.
  void refill() {
    if (buffer_.empty()) buffer_ = Buffer::allocate(kInputSize);
    std::ranges::copy(unread_, buffer_.data());
    const std::size_t count = read_fully(*input_, buffer_.span().subspan(unread_.size()));
    unread_ = buffer_.span().first(unread_.size() + count);
    if (unread_.size() < kInputSize) input_.reset();
  }

  /// Skips the zeros with which some tools pad a file after a frame. Returns whether a frame's
  /// whole header is at hand.
  bool find_frame() {
    while (padded_ && !unread_.empty() && unread_.front() == std::byte{0}) {
      unread_ = unread_.subspan(1);
    }
    return unread_.size() >= (input_ ? kLongestHeader : 1);
  }

  std::unique_ptr<Codec> codec_;
  bool padded_;
  StreamPtr input_;  // null once it has ended
  Buffer buffer_;
  std::span<std::byte> unread_;
  bool between_frames_ = false;
};

}  // namespace

Compression compression_of(std::string_view head) {
  if (head.starts_with("\x1f\x8b\x08")) return Compression::kGzip;
  if (head.starts_with("\xfd\x37zXZ\0"sv)) return Compression::kXz;
  if (head.size() < 4) return Compression::kNone;
  const bool skippable_frame = (head[0] & 0xf0) == 0x50 && head.substr(1, 3) == "\x2a\x4d\x18";
  if (head.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return Compression::kZstd;
  // Text may start with "BZh" too, so the mark of the first block or of the end must follow.
  const std::string_view block = head.substr(4, 6);
  if (head.starts_with("BZh") && (block == "1AY&SY" || block == "\x17\x72\x45\x38\x50\x90")) {
    return Compression::kBzip2;
  }
  return Compression::kNone;
}

std::optional<std::uint64_t> unpacked_size(std::string_view head, std::string_view tail,
                                           std::uint64_t size) {
  // gzip states the size modulo 4 GiB, which is safe only far below that.
  constexpr std::uint64_t kLargestGzip = std::uint64_t{256} << 20U;
  constexpr std::uint64_t kMostDeflation = 1032;
  const Compression compression = compression_of(head);
  if (compression == Compression::kNone) return size;
  std::uint64_t stated = 0;
  if (compression == Compression::kGzip && tail.size() >= 4 && size < kLargestGzip) {
    for (auto byte = tail.rbegin(); byte != tail.rbegin() + 4; ++byte) {
      stated = stated << 8U | static_cast<unsigned char>(*byte);
    }
    // A file that is cut short ends in any bytes.
    if (stated > kMostDeflation * size) return std::nullopt;
  } else if (compression == Compression::kZstd) {
    stated = ZSTD_getFrameContentSize(head.data(), head.size());
  }
  if (stated == 0 || stated >= ZSTD_CONTENTSIZE_ERROR || stated + kHeadSize < size - size / 64) {
    return std::nullopt;
  }
  return stated;
}

StreamPtr decompress(StreamPtr input, Compression compression) {
  if (compression == Compression::kNone) return input;
  return std::make_unique<Decompressor>(compression, Buffer(), std::move(input));
}

Buffer decompress(const Buffer& input, Compression compression, std::uint64_t limit) {
  if (compression == Compression::kNone) return input;
  Decompressor stream(compression, input, nullptr);
  Buffer output;
  for (std::uint64_t capacity = 4 * input.size() + 1024;; capacity *= 4) {
    const Buffer larger = Buffer::allocate(std::min(capacity - 1, limit) + 1);
    std::ranges::copy(output.span(), larger.data());
    const std::size_t size =
        output.size() + read_fully(stream, larger.span().subspan(output.size()));
    if (size > limit) throw too_large("the unpacked data", limit);
    output = larger.slice(0, size);
    if (size < larger.size()) return output;
  }
}

}  // namespace feedline::io
