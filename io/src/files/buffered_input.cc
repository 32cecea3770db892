#include "files/buffered_input.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/records.h"
#include "text/encoding.h"

namespace feedline::io {
namespace {

constexpr std::size_t kChunkSize = std::size_t{256} << 10U;
constexpr std::size_t kSkimSize = std::size_t{8} << 10U;

/// A stream whose first bytes were read already.
class Rewound final : public Stream {
 public:
  Rewound(std::string head, StreamPtr rest) : head_(std::move(head)), rest_(std::move(rest)) {}

  std::size_t read(std::span<std::byte> out) override {
    if (head_.empty()) return rest_->read(out);
    const std::size_t count = head_.copy(reinterpret_cast<char*>(out.data()), out.size());
    head_.erase(0, count);
    return count;
  }

 private:
  std::string head_;
  StreamPtr rest_;
};

/// The first bytes of `stream`, which will yield them again.
std::string peek(StreamPtr& stream) {
  std::string head(kHeadSize, '\0');
  head.resize(read_fully(*stream, std::as_writable_bytes(std::span(head))));
  stream = std::make_unique<Rewound>(head, std::move(stream));
  return head;
}

/// Refuses what is evidently not the plain file that it would otherwise be taken for.
void expect_plain(const FileInfo& file, std::string_view head) {
  if (head.starts_with("PK\x03\x04")) {
    throw DataError("this is a zip archive or a workbook; unpack it, or export its data, first");
  }
  if (head.starts_with("\x04\x22\x4d\x18")) {
    throw DataError("this is LZ4 data; repack it with zstd, gzip, xz or bzip2");
  }
  if (head.starts_with("version https://git-lfs")) {
    throw DataError("this is a Git LFS pointer; fetch the data with `git lfs pull`");
  }
  if (!is_compressor_extension(extension_of(file.name))) return;
  for (const std::string_view magic : {"\x1f\x8b", "\x28\xb5\x2f", "\xfd\x37zXZ", "BZh"}) {
    if (head.size() < 10 && magic.starts_with(head.substr(0, magic.size()))) {
      throw DataError(fmt::format("the compressed file is cut short, at {} bytes", head.size()));
    }
  }
}

void expect_no_tar(std::string_view text) {
  constexpr std::size_t kMagic = 257;
  if (text.size() > kMagic && text[kMagic - 1] == '\0' && text.substr(kMagic, 5) == "ustar") {
    throw DataError("this is a tar archive; unpack it, or read it with WebDataset");
  }
}

}  // namespace

DataError too_large(std::string_view what, std::uint64_t limit) {
  return DataError(fmt::format(
      "{} is larger than the limit of {} bytes; raise max_record_bytes if that is intended", what,
      limit));
}

BufferedInput::BufferedInput(FileInfo file, Options options)
    : file_(std::move(file)),
      options_(std::move(options)),
      chunk_size_(kChunkSize),
      stream_(open_stream(file_)) {}

BufferedInput::BufferedInput(std::unique_ptr<File> skimmed, FileInfo file)
    : file_(std::move(file)),
      chunk_size_(kSkimSize),
      skimmed_(std::move(skimmed)),
      recognised_(true),
      seekable_(true) {}

BufferedInput BufferedInput::skim(const FileInfo& file) { return {open_file(file), file}; }

void BufferedInput::recognise() {
  recognised_ = true;
  const std::string head = peek(stream_);
  const Compression compression = options_.detect(head);
  if (compression == Compression::kNone) expect_plain(file_, head);
  stream_ = decompress(std::move(stream_), compression);
  seekable_ = compression == Compression::kNone && file_.size != FileInfo::kUnknownSize;
  if (!options_.encoding) return;
  if (const auto encoding = foreign_encoding(peek(stream_), *options_.encoding)) {
    encoding_ = *encoding;
    stream_ = transcode(std::move(stream_), encoding_);
    seekable_ = false;
  }
}

void BufferedInput::make_room(std::size_t size) {
  // Once bytes have been taken, other threads may read the padding after them.
  if (begin_ == 0 && end_ + size + kPadding <= buffer_.size()) return;
  const std::size_t kept = end_ - begin_;
  const Buffer larger = Buffer::allocate(2 * kept + size + kPadding);
  std::ranges::copy(buffer_.span().subspan(begin_, kept), larger.data());
  buffer_ = larger;
  begin_ = 0;
  end_ = kept;
}

std::size_t BufferedInput::fetch(std::span<std::byte> out) {
  if (stream_) return stream_->read(out);
  check_interrupt();
  out = out.first(std::min<std::uint64_t>(out.size(), file_.size - fetched_));
  skimmed_->read_at(fetched_, out);
  return out.size();
}

bool BufferedInput::extend() {
  if (error_) std::rethrow_exception(error_);
  if (!recognised_) recognise();
  if (fetched_ == file_.size && seekable_) return false;
  const std::uint64_t start = fetched_;
  const std::uint64_t stop = (start / chunk_size_ + 1) * chunk_size_;
  make_room(stop - start);
  try {
    while (fetched_ < stop) {
      const std::size_t count = fetch(buffer_.span().subspan(end_, stop - fetched_));
      if (count == 0) break;
      end_ += count;
      fetched_ += count;
    }
  } catch (const DataError&) {
    error_ = std::current_exception();
    if (fetched_ == start) throw;
  }
  if (start == 0 && options_.encoding) {
    expect_no_tar(window());
    if (options_.encoding->empty() && encoding_.empty()) expect_no_wide_text(window());
  }
  return fetched_ > start;
}

bool BufferedInput::require(std::size_t size) {
  while (end_ - begin_ < size) {
    if (!extend()) return false;
  }
  return true;
}

Buffer BufferedInput::take(std::size_t size) {
  begin_ += size;
  return buffer_.slice(begin_ - size, size);
}

bool BufferedInput::read(std::span<std::byte> out) {
  while (!out.empty()) {
    if (!require(1)) return false;
    const std::size_t count = window().copy(reinterpret_cast<char*>(out.data()), out.size());
    drop(count);
    out = out.subspan(count);
  }
  return true;
}

bool BufferedInput::skip_to(std::uint64_t target) {
  if (!recognised_) recognise();
  // A new request to a server costs more than reading on for a while.
  const std::uint64_t near = is_url(file_.path) ? 16 * kChunkSize : 0;
  if (seekable_ && target > fetched_ + near) {
    if (target > file_.size) return false;
    begin_ = end_;
    fetched_ = target;
    if (stream_ && target < file_.size) stream_ = open_stream(file_, target);
  }
  while (fetched_ < target) {
    begin_ = end_;
    if (!extend()) return false;
  }
  drop(target - std::min(target, offset()));
  return true;
}

}  // namespace feedline::io
