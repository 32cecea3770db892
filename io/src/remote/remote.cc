#include "remote/remote.h"

#include <fmt/core.h>

#include <stdexcept>

#include "feedline/core/errors.h"
#include "remote/cache.h"
#include "remote/cached_stream.h"
#include "remote/download.h"
#include "remote/fetch.h"
#include "remote/reactor.h"

namespace feedline::io::remote {
namespace {

/// Fetches only the ranges that are read, unless the cache already has them.
class RemoteFile final : public File {
 public:
  RemoteFile(Resource resource, FileInfo file)
      : resource_(std::move(resource)),
        file_(std::move(file)),
        cached_(CacheEntry::find(resource_.request().url, file_)) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    if (cached_ && cached_->read_at(offset, out) == out.size()) return;
    if (read_fully(*download(resource_, file_, offset, offset + out.size()), out) < out.size()) {
      throw DataError(fmt::format("the file ends early, after {} bytes", file_.size));
    }
  }

 private:
  Resource resource_;
  FileInfo file_;
  std::unique_ptr<CacheEntry> cached_;
  std::shared_ptr<Reactor> reactor_ = Reactor::shared();  // keeps connections open between reads
};

class WebFileSystem final : public RemoteFileSystem {
 public:
  std::vector<std::optional<FileInfo>> stat(std::span<const std::string> paths) const override {
    std::vector<NamedResource> targets;
    for (const std::string& path : paths) targets.push_back({locate(path), without_secrets(path)});
    std::vector<std::optional<FileInfo>> found;
    for (const Reply& reply : probe(targets)) found.push_back(file_in(reply, paths[found.size()]));
    return found;
  }

  std::vector<FileInfo> list(const FileInfo& folder, bool /*recursive*/) const override {
    throw std::invalid_argument(fmt::format(
        "a web server cannot list {}; name the files, as in shard-{{000..127}}.tar", folder.name));
  }

 private:
  Resource locate(const std::string& path) const override {
    // Spaces and accents are encoded, and whatever is encoded already stays so.
    return {[url = percent_encode(path, ":/?#[]@!$&'()*+,;=%")] { return Request{url}; }};
  }
};

}  // namespace

StreamPtr RemoteFileSystem::stream(const FileInfo& file, std::uint64_t offset) const {
  const Resource resource = locate(file.path);
  const auto source = [resource, file](std::uint64_t from) {
    return download(resource, file, from);
  };
  std::unique_ptr<CacheEntry> entry = offset == 0
                                          ? CacheEntry::find_or_add(resource.request().url, file)
                                          : CacheEntry::find(resource.request().url, file);
  return entry ? cached_stream(std::move(entry), source, offset) : source(offset);
}

std::unique_ptr<File> RemoteFileSystem::open(const FileInfo& file) const {
  return std::make_unique<RemoteFile>(locate(file.path), file);
}

const FileSystem& web_file_system() {
  // Never destroyed, as threads may still read while the process exits.
  static const auto* const instance = new WebFileSystem;
  return *instance;
}

}  // namespace feedline::io::remote
