// The schemes that a ForeignStorage serves.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <limits>
#include <thread>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/foreign_storage.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/storage_wait.h"
#include "remote/background.h"
#include "remote/process_wide.h"
#include "remote/remote.h"
#include "remote/retried_request.h"
#include "remote/settings.h"

namespace feedline::io {
namespace {

std::atomic<const ForeignStorage*> installed_storage{nullptr};

}  // namespace

void set_foreign_storage(const ForeignStorage& storage) { installed_storage = &storage; }

const ForeignStorage* foreign_storage() { return installed_storage; }

namespace remote {
namespace {

constexpr std::uint64_t kForeignChunk = 4 << 20;
constexpr std::size_t kForeignStatsAtOnce = 8;

/// A call of the ForeignStorage. It starts at once, and is repeated if it fails in passing.
template <class T>
class RetriedCall {
 public:
  /// An `unlimited` call may take any time.
  explicit RetriedCall(std::function<T()> call, bool unlimited = false)
      : call_(std::move(call)), unlimited_(unlimited), result_(in_background(call_)) {}

  T wait() {
    for (int failures = 1;; ++failures) {
      try {
        const double limit = settings_.library_seconds();
        if (wait_for(unlimited_ ? std::numeric_limits<double>::infinity() : limit)) {
          return result_.get();
        }
        throw TransientError(
            fmt::format("there was no answer in {} s, six times FEEDLINE_DOWNLOAD_TIMEOUT", limit));
      } catch (const TransientError& error) {
        if (failures > settings_.retries) throw out_of_tries(error.what(), failures);
      }
      result_ = {};
      wait_for(pause_after(failures));
      result_ = in_background(call_);
    }
  }

 private:
  /// Returns whether the result has come.
  bool wait_for(double seconds) const {
    constexpr std::chrono::milliseconds kPeriod{20};
    if (result_.valid() && is_ready(result_)) return true;
    const StorageWait waiting;
    const auto start = std::chrono::steady_clock::now();
    while (std::chrono::steady_clock::now() - start < std::chrono::duration<double>(seconds)) {
      check_interrupt();
      if (!result_.valid()) {
        std::this_thread::sleep_for(kPeriod);
      } else if (is_ready(result_, kPeriod)) {
        return true;
      }
    }
    return false;
  }

  Settings settings_ = Settings::from_environment();
  std::function<T()> call_;
  bool unlimited_;
  std::future<T> result_;
};

/// Reads a chunk ahead. Each chunk is a call of its own, so a failure costs only that one.
class ForeignStream final : public Stream {
 public:
  ForeignStream(FileInfo file, std::uint64_t begin, std::uint64_t end)
      : file_(std::move(file)), next_(begin), end_(std::min(end, file_.size)) {
    ask();
  }

  std::size_t read(std::span<std::byte> out) override {
    if (rest_.empty() && coming_) take_chunk();
    const std::size_t count = std::min(out.size(), rest_.size());
    if (count > 0) std::memcpy(out.data(), rest_.data(), count);
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::uint64_t chunk_size() const { return std::min(kForeignChunk, end_ - next_); }

  void take_chunk() {
    ForeignStorage::Chunk chunk = coming_->wait();
    coming_.reset();
    file_.size = chunk.file_size;
    file_.version = std::move(chunk.version);
    end_ = std::clamp(file_.size, next_, end_);
    chunk_ = std::move(chunk.bytes);
    rest_ = chunk_.view();
    const bool is_short = rest_.size() < chunk_size();
    if (rest_.size() > chunk_size() || (is_short && file_.size != FileInfo::kUnknownSize)) {
      throw DataError(fmt::format("the file system gave {} bytes where {} were asked for",
                                  rest_.size(), chunk_size()))
          .unskippable();
    }
    next_ += rest_.size();
    if (!is_short) ask();
  }

  void ask() {
    if (next_ >= end_) return;
    coming_.emplace([file = file_, begin = next_, end = next_ + chunk_size()] {
      return foreign_storage()->read(file, begin, end);
    });
  }

  FileInfo file_;
  std::uint64_t next_;
  std::uint64_t end_;
  std::optional<RetriedCall<ForeignStorage::Chunk>> coming_;
  Buffer chunk_;
  std::string_view rest_;
};

template <class T>
T wait_about(RetriedCall<T>& call, const std::string& path) {
  try {
    return call.wait();
  } catch (const DataError& error) {
    throw error.at(without_secrets(path));
  }
}

class ForeignFileSystem final : public RemoteFileSystem {
  std::string pin(const std::string& root) const override {
    RetriedCall<void> call([root] { foreign_storage()->check(root); });
    wait_about(call, root);
    return root;
  }

  std::vector<std::optional<FileInfo>> look_up(std::span<const std::string> paths) const override {
    std::vector<std::optional<FileInfo>> found;
    std::deque<RetriedCall<std::optional<FileInfo>>> running;
    for (std::size_t next = 0; found.size() < paths.size(); running.pop_front()) {
      for (; next < paths.size() && running.size() < kForeignStatsAtOnce; ++next) {
        running.emplace_back([path = paths[next]] { return foreign_storage()->stat(path); });
      }
      found.push_back(wait_about(running.front(), paths[found.size()]));
    }
    return found;
  }

  std::vector<FileInfo> entries_of(const FileInfo& folder, bool recursive) const override {
    RetriedCall<std::vector<FileInfo>> call(
        [path = folder.path, recursive] { return foreign_storage()->list(path, recursive); }, true);
    return wait_about(call, folder.name);
  }

  StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    return std::make_unique<ForeignStream>(file, begin, end);
  }

  /// What stands before "@" is left out of a URL's name, but may be an Azure container.
  std::string address_of(const FileInfo& file) const override {
    return "foreign://" + Digest().add_text(file.path).hex();
  }
};

}  // namespace

const RemoteFileSystem& foreign_file_system() { return process_wide<ForeignFileSystem>(); }

}  // namespace remote
}  // namespace feedline::io
