#include "remote/download.h"

#include <fmt/core.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "feedline/core/buffer.h"
#include "feedline/core/errors.h"
#include "remote/retried_request.h"
#include "remote/unproven_end.h"

namespace feedline::io::remote {
namespace {

constexpr std::uint64_t kReadAhead = 4 << 20;
constexpr std::uint64_t kUnknown = FileInfo::kUnknownSize;

[[noreturn]] void has_changed() {
  throw DataError("the file has changed on the server since the pipe was built");
}

/// A queue of bytes in a fixed buffer.
class Ring {
 public:
  explicit Ring(std::size_t capacity) : buffer_(Buffer::allocate(capacity)) {}

  std::size_t size() const { return size_; }
  std::size_t room() const { return buffer_.size() - size_; }

  /// `bytes` must fit.
  void push(std::string_view bytes) {
    const std::size_t end = (start_ + size_) % buffer_.size();
    const std::size_t first = std::min(bytes.size(), buffer_.size() - end);
    std::memcpy(buffer_.data() + end, bytes.data(), first);
    std::memcpy(buffer_.data(), bytes.data() + first, bytes.size() - first);
    size_ += bytes.size();
  }

  std::size_t pop(std::span<std::byte> out) {
    const std::size_t count = std::min({out.size(), size_, buffer_.size() - start_});
    std::memcpy(out.data(), buffer_.data() + start_, count);
    size_ -= count;
    start_ = size_ == 0 ? 0 : (start_ + count) % buffer_.size();
    return count;
  }

 private:
  Buffer buffer_;
  std::size_t start_ = 0;
  std::size_t size_ = 0;
};

class Download final : public RetriedRequest {
 public:
  Download(Reactor& reactor, ResourcePtr resource, const FileInfo& file, std::uint64_t begin,
           std::uint64_t end)
      : RetriedRequest(reactor, std::move(resource)),
        size_(file.size),
        version_(file.version),
        begin_(begin),
        end_(end),
        next_(begin),
        ring_(std::min(end - begin, kReadAhead)) {
    XXH64_reset(&checksum_, 0);
  }

  std::size_t read(std::span<std::byte> out) {
    const auto lock = wait_until([this] { return ring_.size() > 0; });
    const std::size_t count = ring_.pop(out);
    if (ring_.room() >= ring_.size() && std::exchange(paused_, false)) resume();
    return count;
  }

  /// Once `read` has come to the end: whether the server has shown that it is the file's.
  bool end_is_proven() const { return end_is_proven_; }

 private:
  /// Without a version, only the bytes can show that a second reply continues the first. They are
  /// then fetched again and compared by checksum.
  bool compares_bytes() const { return version_.empty(); }

  void prepare(Request& request) override {
    const std::uint64_t from = compares_bytes() ? begin_ : next_;
    if (from == 0 && end_ == size_) return;
    request.range = end_ == size_ ? fmt::format("{}-", from) : fmt::format("{}-{}", from, end_ - 1);
    if (version_.starts_with('"')) request.headers.push_back("If-Range: " + version_);
  }

  void on_start(const Reply& reply) override {
    const std::string version = resource().version_in(reply, version_);
    if (!version_.empty() && !version.empty() && trim(version, "\"") != trim(version_, "\"")) {
      has_changed();
    }
    if (size_ != kUnknown && reply.file_size.value_or(size_) != size_) has_changed();
    if (reply.offset > (compares_bytes() ? begin_ : next_)) {
      throw DataError("the server sent another part of the file than the one asked for");
    }
    position_ = reply.offset;
    XXH64_reset(&repeated_checksum_, 0);
  }

  Flow on_bytes(std::string_view bytes) override {
    const auto part = [&](std::uint64_t from, std::uint64_t to) {
      const std::uint64_t last = position_ + bytes.size();
      from = std::clamp(from, position_, last);
      return bytes.substr(from - position_, std::clamp(to, from, last) - from);
    };
    const std::string_view repeated = part(begin_, next_);
    const std::string_view fresh = part(next_, end_);

    const std::lock_guard lock(mutex);
    if (fresh.size() > ring_.room()) {
      paused_ = true;
      return Flow::kPause;
    }
    position_ += bytes.size();
    if (compares_bytes()) compare(repeated, fresh);
    if (!fresh.empty()) {
      ring_.push(fresh);
      next_ += fresh.size();
      made_progress();
      changed.notify_one();
    }
    return position_ > end_ ? Flow::kEnough : Flow::kMore;
  }

  void compare(std::string_view repeated, std::string_view fresh) {
    XXH64_update(&repeated_checksum_, repeated.data(), repeated.size());
    const bool caught_up = !repeated.empty() && position_ >= next_;
    if (caught_up && XXH64_digest(&repeated_checksum_) != XXH64_digest(&checksum_)) has_changed();
    XXH64_update(&checksum_, fresh.data(), fresh.size());
  }

  Outcome accept(const Reply& reply) override {
    if (reply.status == 416) {
      if (size_ != kUnknown || reply.file_size.value_or(next_) != next_) has_changed();
      return Outcome::kDone;
    }
    if (reply.status == 404 || reply.status == 410) throw DataError(reply.complaint());
    if (!reply.ok()) throw DataError(reply.complaint()).unskippable();
    if (end_ != kUnknown) return Outcome::kIncomplete;
    if (position_ < next_) has_changed();
    end_is_proven_ = reply.delimited || reply.file_size;
    return next_ < reply.file_size.value_or(0) ? Outcome::kIncomplete : Outcome::kDone;
  }

  bool satisfied() const override { return next_ == end_; }
  bool server_is_known() const override { return true; }

  const std::uint64_t size_;
  const std::string version_;
  const std::uint64_t begin_;
  const std::uint64_t end_;
  std::uint64_t next_;          // the first byte that has not been received
  std::uint64_t position_ = 0;  // of the current reply, which may start earlier than was asked
  bool end_is_proven_ = true;
  XXH64_state_t checksum_{};
  XXH64_state_t repeated_checksum_{};
  Ring ring_;            // guarded by the mutex
  bool paused_ = false;  // guarded by the mutex
};

class DownloadStream final : public Stream {
 public:
  DownloadStream(ResourcePtr resource, const FileInfo& file, std::uint64_t begin, std::uint64_t end)
      : name_(file.name) {
    if (begin < end) download_.emplace(std::move(resource), file, begin, end);
  }

  std::size_t read(std::span<std::byte> out) override {
    if (!download_) return 0;
    const std::size_t count = (*download_)->read(out);
    start_.append(reinterpret_cast<const char*>(out.data()),
                  std::min(count, kFormatSignatureSize - start_.size()));
    if (count == 0 && !(*download_)->end_is_proven()) warn_of_unproven_end(name_, start_);
    return count;
  }

 private:
  std::string name_;
  std::string start_;
  std::optional<ScopedRequest<Download>> download_;
};

}  // namespace

StreamPtr download(ResourcePtr resource, const FileInfo& file, std::uint64_t begin,
                   std::uint64_t end) {
  return std::make_unique<DownloadStream>(std::move(resource), file, begin,
                                          std::min(end, file.size));
}

}  // namespace feedline::io::remote
