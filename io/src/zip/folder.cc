#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "feedline/io/internal/file_tree.h"
#include "feedline/io/internal/paths.h"
#include "formats/bytes.h"
#include "zip/archive.h"

namespace feedline::io {
namespace {

std::optional<FileInfo> plain_file_at(const std::string& path) {
  auto found = file_system_for(path).stat({&path, 1}).front();
  return found && !found->folder ? found : std::nullopt;
}

bool starts_as_zip(const FileInfo& file) {
  return file.size >= 2 && read_bytes(*open_file(file), 0, 2) == "PK";
}

}  // namespace

std::optional<ZipFolder> ZipFolder::find(const std::string& path) {
  // What follows a web address, such as a signature, belongs to the zip's.
  const std::size_t query = path.starts_with("http") && is_url(path)
                                ? std::min(path.find('?'), path.size())
                                : path.size();
  for (std::size_t end = 0; end < query;) {
    end = std::min(path.find('/', end + 1), query);
    const std::string outer = path.substr(0, end);
    const bool is_host = is_url(path) && end <= path.find('/', path.find("://") + 3);
    const bool by_name = extension_of(outer) == "zip" && !is_host;
    if (!by_name && (end < query || is_url(path))) continue;
    const auto file = plain_file_at(outer + path.substr(query));
    if (!file || !(by_name || starts_as_zip(*file))) continue;

    ZipFolder whole(std::make_shared<ZipArchive>(*file), "");
    const std::size_t start = std::min(path.find_first_not_of('/', end), query);
    if (start == query) return whole;
    ZipFolder inner = whole.below(path.substr(start, query - start));
    const std::uint64_t first = whole.archive_->lower_bound(inner.prefix_);
    if (first == whole.archive_->size() ||
        !(*whole.archive_)[first].name.starts_with(inner.prefix_)) {
      throw std::invalid_argument(fmt::format("{} has no folder {}", file->name, inner.prefix_));
    }
    return inner;
  }
  return std::nullopt;
}

const FileInfo& ZipFolder::zip() const noexcept { return archive_->file(); }

ZipFolder ZipFolder::below(std::string_view name) const {
  return {archive_, join_path(prefix_ + std::string(name), "")};
}

void ZipFolder::visit(const std::function<void(std::string_view, std::uint64_t)>& see) const {
  for (std::uint64_t index = archive_->lower_bound(prefix_); index < archive_->size(); ++index) {
    const ZipMember member = (*archive_)[index];
    if (!member.name.starts_with(prefix_)) return;
    if (member.name != prefix_)
      see(std::string_view(member.name).substr(prefix_.size()), member.size);
  }
}

std::string ZipFolder::name_of(std::string_view relative) const {
  return fmt::format("{}, member {}{}", zip().name, prefix_, relative);
}

Buffer ZipFolder::read(std::string_view relative, std::uint64_t limit) const {
  return archive_->read(prefix_ + std::string(relative), limit);
}

}  // namespace feedline::io
