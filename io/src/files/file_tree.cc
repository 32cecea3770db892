#include "feedline/io/internal/file_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "feedline/io/internal/lasting_listing.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/records.h"
#include "files/volume.h"
#include "remote/http.h"
#include "remote/hub.h"
#include "remote/remote.h"

namespace feedline::io {
namespace {

/// `path` without "." and "..", which so never lead out through a link.
std::string confined(std::string_view path) {
  const std::filesystem::path plain = std::filesystem::path(path).lexically_normal();
  if (is_url(path) || plain.is_absolute() || *plain.begin() == "..") {
    throw DataError(
        "the path leaves the root. Give a path that is relative to the root and below it");
  }
  if (!plain.has_filename() || plain == ".") throw DataError("the path names a folder, not a file");
  return plain;
}

/// Resolving a whole path is dear on a network file system, so only one with a link is resolved.
void require_links_stay_in(const std::filesystem::path& root, const std::filesystem::path& below) {
  namespace fs = std::filesystem;
  std::error_code failed;  // Reading the file reports that.
  fs::path path = root;
  const auto is_link = [&](const fs::path& name) {
    path /= name;
    return Volume(path.native())(FileCall::kLookUp, [&] { return fs::is_symlink(path, failed); });
  };
  if (std::none_of(below.begin(), below.end(), is_link)) return;
  const fs::path target = fs::canonical(root / below, failed);
  if (failed) return;
  const fs::path inside = target.lexically_relative(fs::canonical(root, failed));
  if (!inside.empty() && *inside.begin() != "..") return;
  throw DataError(fmt::format(
      "the path leaves the root, through a symbolic link to {}. Give a root that holds that too, "
      "or give whole paths and no root",
      target.string()));
}

/// One request, where asking for the size first would take two.
Buffer fetch_whole(const std::string& url, std::uint64_t limit) {
  constexpr std::size_t kFirstSize = std::size_t{1} << 18U;
  const StreamPtr stream = open_stream({url, without_secrets(url), FileInfo::kUnknownSize});
  std::string contents;
  for (std::size_t size = 0, room = kFirstSize;; room *= 2) {
    expect_bytes(std::min(room, limit + 1) - size);
    contents.resize(std::min(room, limit + 1));
    size += read_fully(*stream, std::as_writable_bytes(std::span(contents)).subspan(size));
    if (size > limit) throw too_large("the file", limit);
    if (size < contents.size()) return Buffer::copy_of({contents.data(), size});
  }
}

FileInfo existing_file(const std::string& path) {
  const std::optional<FileInfo> file = path.starts_with("hf://")
                                           ? remote::stat_on_hub(path)
                                           : file_system_for(path).stat({&path, 1}).front();
  if (!file) throw DataError("there is no such file");
  if (file->folder) throw DataError("the path names a folder, not a file");
  return *file;
}

Buffer read_anywhere(const std::string& path, std::uint64_t limit) {
  if (is_url(path) && !path.starts_with("file://")) return fetch_whole(path, limit);
  return read_whole(existing_file(path), limit);
}

/// The path is a sample's, so a device or an unknown scheme spoils only that sample.
template <class Use>
auto at_samples_path(std::string_view path, const Use& use) {
  if (path.empty() || path.find('\0') != path.npos) {
    throw DataError("the path is empty or has a null character in it");
  }
  try {
    return use();
  } catch (const std::invalid_argument& refusal) {
    throw DataError(refusal.what());
  }
}

}  // namespace

FileTree::FileTree(const std::string& root) : root_(root), name_(without_secrets(root)) {
  if (root.find('\0') != root.npos)
    throw std::invalid_argument("the root has a null character in it");
  if (root.empty()) {
    commits_ = std::make_shared<LastingListing>();
    return;
  }
  if (root.starts_with("file://")) root_.erase(0, 7);
  const FileSystem& system = file_system_for(root_);
  if (is_url(root_)) root_ = remote::file_system_of(root_).pin(root_);
  zip_ = ZipFolder::find(root_);
  // A web server cannot say whether it has a folder.
  if (zip_ || is_url(root_)) return;
  const auto found = system.stat({&root_, 1}).front();
  if (!found || !found->folder) {
    throw std::invalid_argument(fmt::format("the root must be a folder, a zip or a URL, but {} {}",
                                            name_,
                                            found ? "is another kind of file" : "does not exist"));
  }
  root_ = found->path;
}

std::string FileTree::name_of(std::string_view path) const {
  std::string shown = without_secrets(path);
  std::ranges::replace(shown, '\0', '?');
  if (zip_) return zip_->name_of(shown);
  return root_.empty() || !(is_url(path) || path.starts_with('/'))
             ? join_path(name_, shown)
             : fmt::format("{}, under the root {}", shown, name_);
}

Buffer FileTree::read(std::string_view path, std::uint64_t limit) const {
  return at_samples_path(path, [&] {
    if (root_.empty()) return read_anywhere(pinned(path), limit);
    const std::string relative = confined(path);
    if (zip_) return zip_->read(relative, limit);
    if (!is_url(root_)) require_links_stay_in(root_, relative);
    return read_anywhere(locate(relative), limit);
  });
}

FileInfo FileTree::find(std::string_view path) const {
  FileInfo file = at_samples_path(path, [&] { return existing_file(pinned(path)); });
  file.name = without_secrets(path);
  return file;
}

std::string FileTree::pinned(std::string_view path) const {
  std::string text(path);
  return path.starts_with("hf://") ? remote::pin_on_hub(text, *commits_) : text;
}

std::string FileTree::locate(const std::string& relative) const {
  if (!root_.starts_with("http")) return join_path(root_, relative);
  // A path is a file's name, in which "%", "?" and "#" have no meaning.
  const std::size_t query = std::min(root_.find('?'), root_.size());
  return join_path(root_.substr(0, query), remote::percent_encode(relative, "/")) +
         root_.substr(query);
}

Buffer read_whole(const FileInfo& file, std::uint64_t limit) {
  if (file.size > limit) throw too_large("the file", limit);
  Buffer contents = Buffer::allocate(file.size);
  open_file(file)->read_at(0, contents.span());
  return contents;
}

}  // namespace feedline::io
