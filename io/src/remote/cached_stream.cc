#include "remote/cached_stream.h"

#include <algorithm>
#include <future>
#include <optional>
#include <stop_token>
#include <thread>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/storage_wait.h"
#include "remote/background.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

constexpr std::size_t kChunk = 1 << 20;
constexpr std::chrono::microseconds kFirstPause{200};
constexpr std::chrono::microseconds kLongestPause{10'000};

struct Stopped {};

/// Runs on a thread of its own, so that a slow disk holds up no other download.
void fill(const CacheEntry& entry, const StartDownload& source, const std::stop_token& stop) {
  const InterruptScope scope([&] {
    if (stop.stop_requested()) throw Stopped();
  });
  try {
    const Buffer chunk = Buffer::allocate(kChunk);
    std::uint64_t written = entry.written();
    for (const StreamPtr stream = source(written); written < entry.size();) {
      const std::size_t count = stream->read(chunk.span());
      entry.append(chunk.span().first(count));
      written += count;
    }
    entry.publish();
  } catch (const std::system_error& error) {
    entry.discard(error);
  }
}

class CachedStream final : public Stream {
 public:
  CachedStream(std::unique_ptr<CacheEntry> entry, StartDownload source, std::uint64_t offset)
      : entry_(std::move(entry)), source_(std::move(source)), offset_(offset) {
    fill_if_nobody_does();
  }

  std::size_t read(std::span<std::byte> out) override {
    if (direct_) return direct_->read(out);
    if (offset_ >= entry_->size()) return 0;
    out = out.first(std::min<std::uint64_t>(out.size(), entry_->size() - offset_));
    const auto start = std::chrono::steady_clock::now();
    std::optional<StorageWait> waiting;
    for (auto pause = kFirstPause;; pause = std::min(pause * 2, kLongestPause)) {
      check_interrupt();
      // Asked before the read, so that bytes written in between are not missed.
      const bool growing = will_grow(std::chrono::steady_clock::now() - start);
      if (const std::size_t count = entry_->read_at(offset_, out)) {
        offset_ += count;
        return count;
      }
      if (!growing) break;
      if (!waiting) waiting.emplace();
      std::this_thread::sleep_for(pause);
    }
    if (filled_.valid()) filled_.get();  // Throws what the download threw.
    direct_ = source_(offset_);
    return direct_->read(out);
  }

 private:
  void fill_if_nobody_does() {
    if (filler_.joinable() || !entry_->unfinished() || !entry_->claim()) return;
    std::packaged_task<void(const std::stop_token&)> task(
        [this](const std::stop_token& stop) { fill(*entry_, source_, stop); });
    filled_ = task.get_future();
    filler_ = std::jthread(std::move(task));
  }

  bool will_grow(std::chrono::duration<double> waited) {
    fill_if_nobody_does();
    if (filled_.valid()) return !is_ready(filled_);
    // The writer is elsewhere, and may have been suspended or have given up.
    return entry_->unfinished() && waited.count() < patience_;
  }

  std::unique_ptr<CacheEntry> entry_;
  StartDownload source_;
  std::uint64_t offset_;
  double patience_ = 2 * Settings::from_environment().stall_seconds;
  StreamPtr direct_;
  std::future<void> filled_;
  std::jthread filler_;
};

}  // namespace

StreamPtr cached_stream(std::unique_ptr<CacheEntry> entry, StartDownload source,
                        std::uint64_t offset) {
  return std::make_unique<CachedStream>(std::move(entry), std::move(source), offset);
}

}  // namespace feedline::io::remote
