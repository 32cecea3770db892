#include "remote/remote.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/foreign_storage.h"
#include "feedline/io/internal/listing.h"
#include "feedline/io/internal/overlap.h"
#include "remote/cache.h"
#include "remote/cached_stream.h"
#include "remote/reactor.h"

namespace feedline::io::remote {
namespace {

/// Fetches only the ranges that are read, unless the cache already has them.
class RemoteFile final : public File {
 public:
  RemoteFile(const RemoteFileSystem& system, FileInfo file, std::unique_ptr<CacheEntry> cached)
      : system_(system), file_(std::move(file)), cached_(std::move(cached)) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    expect_bytes(out.size());
    if (cached_ && cached_->read_at(offset, out) == out.size()) return;
    if (read_fully(*take_download({offset, offset + out.size()}), out) < out.size()) {
      throw DataError(fmt::format("the file ends early, after {} bytes", file_.size));
    }
  }

  void expect(std::uint64_t offset, std::size_t size) const override {
    if (cached_) return;
    StreamPtr started = system_.bytes_of(file_, offset, offset + size);
    const std::lock_guard lock(mutex_);
    expected_.try_emplace({offset, offset + size}, std::move(started));
  }

 private:
  using Range = std::pair<std::uint64_t, std::uint64_t>;

  StreamPtr take_download(Range range) const {
    std::unique_lock lock(mutex_);
    auto started = expected_.extract(range);
    lock.unlock();
    return started ? std::move(started.mapped())
                   : system_.bytes_of(file_, range.first, range.second);
  }

  const RemoteFileSystem& system_;
  FileInfo file_;
  std::unique_ptr<CacheEntry> cached_;
  std::shared_ptr<Reactor> reactor_ = Reactor::shared();  // keeps connections open between reads
  mutable std::mutex mutex_;                              // guards expected_
  mutable std::map<Range, StreamPtr> expected_;
};

}  // namespace

std::vector<std::optional<FileInfo>> RemoteFileSystem::stat(
    std::span<const std::string> paths) const {
  Listing listing;
  std::vector<std::string> unknown;
  std::ranges::copy_if(paths, std::back_inserter(unknown),
                       [](const std::string& path) { return !Listing::recall("stat " + path); });
  if (!unknown.empty()) {
    auto path = unknown.begin();
    for (const std::optional<FileInfo>& file : look_up(unknown)) {
      Listing::keep("stat " + *path++, file ? std::vector{*file} : std::vector<FileInfo>());
    }
  }
  std::vector<std::optional<FileInfo>> found;
  for (const std::string& path : paths) {
    std::optional<FileInfo>& file = found.emplace_back();
    const Listing::Answer answer = Listing::recall("stat " + path);
    if (answer->empty()) continue;
    file = answer->front();
    if (file->path.empty()) file->path = path;
    file->name = without_secrets(path);
  }
  return found;
}

std::vector<FileInfo> RemoteFileSystem::list(const FileInfo& folder, bool recursive) const {
  std::vector<FileInfo> entries = *Listing::once((recursive ? "walk " : "list ") + folder.path,
                                                 [&] { return entries_of(folder, recursive); });
  for (FileInfo& entry : entries) {
    entry.name = join_path(folder.name, entry.path);
    entry.path = join_path(folder.path, entry.path);
  }
  return entries;
}

StreamPtr RemoteFileSystem::stream(const FileInfo& file, std::uint64_t offset) const {
  const auto source = [this, file](std::uint64_t from) {
    return bytes_of(file, from, FileInfo::kUnknownSize);
  };
  std::unique_ptr<CacheEntry> entry = offset == 0 ? CacheEntry::find_or_add(address_of(file), file)
                                                  : CacheEntry::find(address_of(file), file);
  return entry ? cached_stream(std::move(entry), source, offset) : source(offset);
}

std::unique_ptr<File> RemoteFileSystem::open(const FileInfo& file) const {
  return std::make_unique<RemoteFile>(*this, file, CacheEntry::find(address_of(file), file));
}

const RemoteFileSystem& file_system_of(std::string_view url) {
  if (url.starts_with("http://") || url.starts_with("https://")) return web_file_system();
  if (url.starts_with("s3://")) return s3_file_system();
  if (url.starts_with("gs://")) return gcs_file_system();
  if (url.starts_with("hf://")) return hub_file_system();
  if (foreign_storage() != nullptr) return foreign_file_system();
  throw std::invalid_argument(fmt::format(
      "cannot read {}: give a local path, or an http://, https://, s3://, gs:// or hf:// URL",
      without_secrets(url)));
}

}  // namespace feedline::io::remote
