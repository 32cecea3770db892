// Repositories of the Hugging Face Hub. The paths of files that were looked up name a commit.

#include "remote/hub.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <mutex>
#include <set>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/listing.h"
#include "remote/download.h"
#include "remote/fetch.h"
#include "remote/hub_path.h"
#include "remote/hub_request.h"
#include "remote/process_wide.h"
#include "remote/reactor.h"
#include "remote/remote.h"

namespace feedline::io::remote {
namespace {

constexpr const char* kHubVariable = "HF_ENDPOINT";

std::string api_url(const HubPath& path, std::string_view route) {
  return fmt::format("{}/api/{}/{}/{}/{}", hub_endpoint(), path.kind, path.repository, route,
                     percent_encode(path.revision));
}

/// `text` with the commit that its revision stands for, as `once` recalls or learns that.
template <class Once>
HubPath at_commit(const std::string& text, const Once& once) {
  HubPath path = HubPath::parse(text);
  if (path.is_pinned()) return path;
  const std::string url = api_url(path, "revision") + "?expand=sha&expand=lastModified";
  const Listing::Answer commit = once(url, [&] {
    const Response response = fetch({hub_resource(url, false), text});
    if (response.reply.status == 404) {
      throw std::invalid_argument(
          fmt::format("{}: the Hub has no {}", text,
                      response.reply.error_code == "RevisionNotFound"
                          ? fmt::format("revision {} of {}", path.revision, path.repository)
                          : fmt::format("{} among its {}, or HF_TOKEN may not see it",
                                        path.repository, path.kind)));
    }
    HubPath answer = path;
    std::string date;
    read_json(response, text, kHubVariable, [&](const Value& about) {
      answer.revision = about["sha"].as_str();
      if (!answer.is_pinned()) throw DataError("no commit");
      const Value* changed = about.as_dict().find("lastModified");
      if (changed != nullptr && changed->is(Value::Kind::kStr)) date = changed->as_str();
    });
    return std::vector{FileInfo{.path = answer.revision, .name = {}, .version = date}};
  });
  path.revision = commit->front().path;
  return path;
}

HubPath at_commit(const std::string& text) { return at_commit(text, Listing::once); }

/// A job's ranks each ask for a branch's commit. If they get different ones, the later commit is
/// younger than the job. The margin is for ranks that start apart, and for clocks.
const auto kEarliestJobStart = std::chrono::system_clock::now() - std::chrono::minutes(10);

void warn_if_recent(const HubPath& branch, const FileInfo& commit) {
  const std::time_t start = std::chrono::system_clock::to_time_t(kEarliestJobStart);
  if (commit.version < fmt::format("{:%Y-%m-%dT%H:%M:%S}", fmt::gmtime(start))) return;
  struct Warned {
    ForkSafeMutex mutex;  // guards commits
    std::set<std::string> commits;
  };
  auto& warned = process_wide<Warned>();
  if (const std::lock_guard lock(warned.mutex); !warned.commits.insert(commit.path).second) return;
  warn(fmt::format(
      "{0} has just changed on the Hub, and samples name its files without a commit. This loader "
      "reads {1}, but if the job has other ranks, they may read an earlier commit. Write {0}@{1} "
      "in the paths.",
      branch.repository, commit.path));
}

/// `folder` is empty or ends in a slash, as it does below.
std::string tree_url(const HubPath& path, std::string_view folder, bool recursive) {
  return fmt::format("{}{}{}{}", api_url(path, "tree"), folder.empty() ? "" : "/",
                     percent_encode(trim(folder, "/"), "/"), recursive ? "?recursive=true" : "");
}

/// All pages of a tree, sorted by their paths in the repository. `name` is for errors.
std::vector<FileInfo> fetch_tree(std::string url, const std::string& name) {
  const auto connections = Reactor::shared();
  std::vector<FileInfo> entries;
  for (std::set<std::string> seen; !url.empty();) {
    if (!seen.insert(url).second)
      throw DataError("the server repeats one page of its listing", name);
    const Response response = fetch({hub_resource(url, false), name});
    if (response.reply.status == 404 && seen.size() == 1) break;
    read_json(response, name, kHubVariable, [&](const Value& page) {
      for (const Value& item : page.as_list()) {
        FileInfo& entry = entries.emplace_back();
        entry.path = item["path"].as_str();
        entry.folder = item["type"].as_str() != "file";
        if (entry.folder) continue;
        entry.size = whole_number(std::to_string(item["size"].as_int())).value();
        entry.version = item["oid"].as_str();
      }
    });
    const std::string& next = response.reply.next_page;
    // A mirror may pass on links to the Hub itself, of which only the query is of use.
    url = next.empty() || next.starts_with(hub_endpoint() + '/')
              ? next
              : url.substr(0, url.find('?')) + next.substr(std::min(next.find('?'), next.size()));
  }
  std::ranges::sort(entries, {}, &FileInfo::path);
  return entries;
}

/// A tree that this thread has been given already and that covers `folder`, or null.
Listing::Answer known_tree(const HubPath& path, const std::string& folder, bool recursive) {
  for (std::size_t end = 0;; end = folder.find('/', end) + 1) {
    if (auto tree = Listing::recall(tree_url(path, folder.substr(0, end), true))) return tree;
    if (end == folder.size()) break;
  }
  return recursive ? nullptr : Listing::recall(tree_url(path, folder, false));
}

/// A tree with at least the entries in `folder`, or if `recursive` all below it.
Listing::Answer tree_of(const HubPath& path, const std::string& folder, bool recursive,
                        const std::string& name) {
  if (auto tree = known_tree(path, folder, recursive)) return tree;
  const std::string url = tree_url(path, folder, recursive);
  return Listing::keep(url, fetch_tree(url, name));
}

std::span<const FileInfo> starting_with(const std::vector<FileInfo>& tree,
                                        const std::string& prefix) {
  const auto start = [&](const FileInfo& entry) {
    return std::string_view(entry.path).substr(0, prefix.size());
  };
  return std::ranges::equal_range(tree, std::string_view(prefix), {}, start);
}

/// What is at `path`, given a function from a folder to a tree with at least the entries in that.
/// The folder is the last that ends before `end`.
template <class TreeOf>
std::optional<FileInfo> find_in_tree(const HubPath& path, std::size_t end, const TreeOf& tree_of) {
  FileInfo as_folder{path.text(), {}, 0, {}, true};
  if (path.file.empty()) return as_folder;
  const Listing::Answer tree = tree_of(path.file.substr(0, path.file.rfind('/', end) + 1));
  const std::span<const FileInfo> found = starting_with(*tree, path.file);
  if (found.empty()) return std::nullopt;
  if (path.file.ends_with('/')) return as_folder;
  if (found.front().path != path.file) {
    if (starting_with(*tree, path.file + '/').empty()) return std::nullopt;
    return as_folder;
  }
  FileInfo file = found.front();
  file.path = path.text();
  return file;
}

std::optional<FileInfo> find_on_hub(const std::string& text) {
  const HubPath path = at_commit(text);
  // What is not a file's name is tried as a pattern next, so one tree is got to serve both.
  const std::size_t wildcard = path.file.find_first_of("*?[");
  const bool deep =
      path.file.find('/', wildcard) != path.file.npos || path.file.find("**") != path.file.npos;
  return find_in_tree(path, wildcard,
                      [&](const std::string& folder) { return tree_of(path, folder, deep, text); });
}

class HubFileSystem final : public RemoteFileSystem {
  std::string pin(const std::string& root) const override { return at_commit(root).text(); }

  std::vector<std::optional<FileInfo>> look_up(std::span<const std::string> paths) const override {
    const auto connections = Reactor::shared();
    std::vector<std::optional<FileInfo>> found;
    for (const std::string& path : paths) found.push_back(find_on_hub(path));
    return found;
  }

  std::vector<FileInfo> entries_of(const FileInfo& folder, bool recursive) const override {
    const HubPath path = at_commit(folder.path);
    const std::string prefix = join_path(path.file, "");
    const Listing::Answer tree = tree_of(path, prefix, recursive, folder.name);
    std::vector<FileInfo> entries;
    for (FileInfo entry : starting_with(*tree, prefix)) {
      entry.path.erase(0, prefix.size());
      const bool wanted = recursive ? !entry.folder : entry.path.find('/') == entry.path.npos;
      if (wanted && !entry.path.empty()) entries.push_back(std::move(entry));
    }
    return entries;
  }

  StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    const HubPath path = HubPath::parse(file.path);
    const std::string url = fmt::format(
        "{}/{}{}/resolve/{}/{}", hub_endpoint(), path.kind == "models" ? "" : path.kind + '/',
        path.repository, percent_encode(path.revision), percent_encode(path.file, "/"));
    return download(hub_resource(url, path.is_pinned()), file, begin, end);
  }

  /// Without the commit, so that a cached copy serves every commit that has the same version.
  std::string address_of(const FileInfo& file) const override {
    const HubPath path = HubPath::parse(file.path);
    return fmt::format("{}/{}/{}/{}", hub_endpoint(), path.kind, path.repository,
                       percent_encode(path.file, "/"));
  }
};

}  // namespace

std::string pin_on_hub(const std::string& path, LastingListing& commits) {
  const auto once = [&](std::string_view question, const LastingListing::Ask& ask) {
    bool asked = false;
    Listing::Answer commit = commits.once(question, [&] {
      asked = true;
      return ask();
    });
    // A warning may throw, and the commit must stand then too.
    if (asked) warn_if_recent(HubPath::parse(path), commit->front());
    return commit;
  };
  return at_commit(path, once).text();
}

std::optional<FileInfo> stat_on_hub(const std::string& path) {
  struct Trees : LastingListing {};  // A commit's folders cannot change.
  const HubPath parts = HubPath::parse(path);
  return find_in_tree(parts, std::string::npos, [&](const std::string& folder) {
    const std::string url = tree_url(parts, folder, false);
    return process_wide<Trees>().once(url, [&] { return fetch_tree(url, path); });
  });
}

const RemoteFileSystem& hub_file_system() { return process_wide<HubFileSystem>(); }

}  // namespace feedline::io::remote
