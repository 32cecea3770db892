#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "remote/download.h"
#include "remote/fetch.h"
#include "remote/process_wide.h"
#include "remote/remote.h"

namespace feedline::io::remote {
namespace {

/// Spaces and accents are encoded, and whatever is encoded already stays so.
std::string web_address(const std::string& path) {
  return percent_encode(path, ":/?#[]@!$&'()*+,;=%");
}

class WebResource final : public Resource {
 public:
  explicit WebResource(const std::string& path) : url_(web_address(path)) {}

  std::optional<Request> request() override { return Request{url_}; }

 private:
  std::string url_;
};

class WebFileSystem final : public RemoteFileSystem {
  std::vector<std::optional<FileInfo>> look_up(std::span<const std::string> paths) const override {
    std::vector<NamedResource> targets;
    for (const std::string& path : paths) {
      targets.push_back({std::make_unique<WebResource>(path), without_secrets(path)});
    }
    std::vector<std::optional<FileInfo>> found;
    for (const Response& response : probe(std::move(targets))) {
      found.push_back(file_in(response.reply, paths[found.size()]));
    }
    return found;
  }

  std::vector<FileInfo> entries_of(const FileInfo& folder, bool /*recursive*/) const override {
    throw std::invalid_argument(fmt::format(
        "a web server cannot list {}; name the files, as in shard-{{000..127}}.tar", folder.name));
  }

  StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    return download(std::make_unique<WebResource>(file.path), file, begin, end);
  }

  std::string address_of(const FileInfo& file) const override { return web_address(file.path); }
};

}  // namespace

const RemoteFileSystem& web_file_system() { return process_wide<WebFileSystem>(); }

}  // namespace feedline::io::remote
