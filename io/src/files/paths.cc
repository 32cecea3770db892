#include "feedline/io/internal/paths.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <ranges>
#include <stdexcept>
#include <unordered_set>

#include "feedline/core/log.h"
#include "feedline/io/internal/listing.h"
#include "feedline/io/internal/overlap.h"

namespace feedline::io {
namespace {

using Files = std::vector<FileInfo>;

constexpr std::string_view kWildcards = "*?[";

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// A web server lists nothing, and a question mark starts its query.
bool is_glob(std::string_view path) {
  return !(is_url(path) && path.starts_with("http")) && path.find_first_of(kWildcards) != path.npos;
}

std::optional<FileInfo> look_up(const std::string& path) {
  return file_system_for(path).stat({&path, 1}).front();
}

std::string_view relative_to(const FileInfo& folder, const FileInfo& entry) {
  return std::string_view(entry.path).substr(join_path(folder.path, "").size());
}

/// `work(entry)` for each of `entries`, which lie on one file system.
template <class Work>
std::vector<Files> for_each_of(const Files& entries, const Work& work) {
  if (entries.empty() || !is_url(entries.front().path)) return read_overlapped(entries, work);
  std::vector<Files> results;
  std::ranges::transform(entries, std::back_inserter(results), work);
  return results;
}

/// Adds what `pattern` matches below `folder`. As in a shell, a wildcard skips hidden names.
void glob(const FileInfo& folder, std::string_view pattern, Files& found) {
  const std::size_t slash = pattern.find('/');
  const std::string part(pattern.substr(0, slash));
  const std::string_view rest = slash == pattern.npos ? "" : pattern.substr(slash + 1);
  const bool any_depth = part == "**";
  if (any_depth && !rest.empty()) glob(folder, rest, found);
  Files folders;
  for (FileInfo& entry : file_system_for(folder.path).list(folder, false)) {
    const std::string name(relative_to(folder, entry));
    if (name != part && (!matches(part, name) || (is_hidden(name) && !is_hidden(part)))) continue;
    if (entry.folder && (any_depth || !rest.empty())) {
      folders.push_back(std::move(entry));
    } else if (rest.empty()) {
      found.push_back(std::move(entry));
    }
  }
  const auto search = [&](const FileInfo& inner) {
    Files below;
    glob(inner, any_depth ? pattern : rest, below);
    return below;
  };
  for (Files& below : for_each_of(folders, search)) {
    std::ranges::move(below, std::back_inserter(found));
  }
}

Files glob(const std::string& pattern) {
  Files found;
  // The longest start that is a folder, whose own name may well have brackets in it.
  for (std::size_t end = pattern.rfind('/') + 1;;) {
    const std::string start = pattern.substr(0, end);
    const auto folder = look_up(start);
    if (folder && folder->folder) glob(*folder, std::string_view(pattern).substr(end), found);
    if (folder || !is_glob(start)) break;
    end = pattern.rfind('/', end - 2) + 1;
  }
  std::ranges::sort(found, {}, &FileInfo::path);
  return found;
}

[[noreturn]] void nothing_matches(const std::string& path, const std::string& pattern) {
  std::string message =
      fmt::format("{} {}", is_glob(path) ? "no file matches" : "there is no file or folder",
                  without_secrets(path));
  if (path != pattern) message += fmt::format(" (from {})", without_secrets(pattern));
  throw std::invalid_argument(message);
}

bool has_extension(std::string_view path, const std::vector<std::string_view>& extensions) {
  std::string extension = extension_of(path);
  if (is_compressor_extension(extension)) {
    extension = extension_of(path.substr(0, path.rfind('.')));
  }
  // TensorFlow numbers shards after the extension: "train.tfrecord-00001-of-00128".
  return std::ranges::count(extensions, extension.substr(0, extension.find('-'))) != 0;
}

/// What jobs, hubs and desktops keep beside the data, as patterns for a file or a folder.
constexpr std::array kBookkeeping{
    // Hadoop, Spark and Databricks
    "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "_delta_log", "_spark_metadata",
    "_started_[0-9]*", "_committed_[0-9]*", "*_$folder$",
    // Hugging Face, TensorFlow Datasets, Kaggle and Frictionless
    "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dataset-metadata.json",
    "datapackage.json", "croissant.json",
    // img2dataset
    "*[0-9][0-9][0-9][0-9][0-9]_stats.json",
    // Downloads and desktops
    "MD5SUMS", "SHA*SUMS", "*.md5", "*.sha256", "README", "README.txt", "readme.txt", "LICENSE",
    "LICENSE.txt", "Thumbs.db", "desktop.ini"};

/// Names of metadata that data could have too, as in a corpus of Markdown files.
constexpr std::array<std::string_view, 10> kLikelyMetadata{
    "README.md",  "readme.md",     "LICENSE.md",    "state.json", "index.json",
    "sizes.json", "metadata.json", "features.json", "stats.json", "manifest.json"};

bool is_bookkeeping(std::string_view relative_path) {
  for (const auto piece : std::views::split(relative_path, '/')) {
    const std::string part(piece.begin(), piece.end());
    const auto fits = [&](const char* pattern) { return ::fnmatch(pattern, part.c_str(), 0) == 0; };
    if (std::ranges::any_of(kBookkeeping, fits)) return true;
  }
  return false;
}

bool is_likely_metadata(const FileInfo& file) {
  return std::ranges::count(kLikelyMetadata, last_part(file.path)) != 0;
}

/// Such a file stays if it is all there is, or if data files have its extension too.
void drop_likely_metadata(const FileInfo& folder, Files& files) {
  if (std::ranges::all_of(files, is_likely_metadata)) return;
  std::unordered_set<std::string> extensions;
  for (const FileInfo& file : files) {
    if (!is_likely_metadata(file)) extensions.insert(extension_of(file.path));
  }
  std::erase_if(files, [&](const FileInfo& file) {
    return is_likely_metadata(file) && !extensions.contains(extension_of(file.path));
  });
  if (const auto kept = std::ranges::find_if(files, is_likely_metadata); kept != files.end()) {
    warn(fmt::format(
        "{} is named like metadata, but is read as data, because other files in {} have its "
        "extension. Give a pattern or a list of files to say which are data",
        kept->name, folder.name));
  }
}

/// Hadoop and Spark give their parts no extension, so a schema beside them would pass for the data.
bool is_part(const FileInfo& file) {
  const std::string_view name = last_part(file.path);
  return name.starts_with("part-") &&
         (name.find('.') == name.npos ||
          (name.find('.') == name.rfind('.') && is_compressor_extension(extension_of(name))));
}

void warn_of_parts(const FileInfo& folder, std::span<const FileInfo> left_out) {
  const auto part = std::ranges::find_if(left_out, is_part);
  if (part == left_out.end()) return;
  warn(
      fmt::format("{} is not read, because other files in {} have the format's extension. To read "
                  "it, give a pattern such as {}",
                  part->name, folder.name, join_path(folder.name, "**/part-*")));
}

Files data_files(const FileInfo& folder, const std::vector<std::string_view>& extensions) {
  Files files = file_system_for(folder.path).list(folder, true);
  // Hugging Face's `save_to_disk` and TensorFlow Datasets write these in pairs.
  std::unordered_set<std::string> companions;
  for (const FileInfo& file : files) {
    if (last_part(file.path) != "dataset_info.json") continue;
    const std::string beside = file.path.substr(0, file.path.rfind('/') + 1);
    companions.insert({beside + "state.json", beside + "features.json"});
  }
  std::erase_if(files, [&](const FileInfo& file) {
    const std::string_view path = relative_to(folder, file);
    return is_hidden(path) || is_bookkeeping(path) || companions.contains(file.path);
  });
  std::ranges::sort(files, {}, &FileInfo::path);
  const auto fits = [&](const FileInfo& file) { return has_extension(file.path, extensions); };
  const bool data_fits = std::ranges::any_of(
      files, [&](const FileInfo& file) { return fits(file) && !is_likely_metadata(file); });
  const auto others = std::ranges::stable_partition(files, fits);
  if (others.size() < files.size() && (data_fits || std::ranges::none_of(others, is_part))) {
    warn_of_parts(folder, others);
    files.erase(others.begin(), others.end());
  }
  drop_likely_metadata(folder, files);
  return files;
}

/// A glob with `**` may match a file in several ways, and the folders above it too.
void add_each_once(const Files& entries, const FolderContents& contents, Files& found) {
  std::unordered_set<std::string> seen;
  for (const FileInfo& entry : entries) {
    Files files = entry.folder && contents ? contents(entry) : Files{entry};
    for (FileInfo& file : files) {
      if (entries.size() == 1 || seen.insert(file.path).second) found.push_back(std::move(file));
    }
  }
}

}  // namespace

std::vector<std::optional<FileInfo>> look_up_all(std::span<const std::string> paths) {
  std::vector<std::optional<FileInfo>> found;
  while (!paths.empty()) {
    const FileSystem& system = file_system_for(paths.front());
    const auto end = std::ranges::find_if(
        paths, [&](const std::string& path) { return &file_system_for(path) != &system; });
    std::ranges::move(system.stat({paths.begin(), end}), std::back_inserter(found));
    paths = {end, paths.end()};
  }
  return found;
}

Files find_paths(const std::vector<std::string>& patterns, const FolderContents& contents) {
  if (patterns.empty()) throw std::invalid_argument("the list of paths is empty");
  Listing listing;
  std::vector<std::string> paths;
  std::vector<const std::string*> sources;
  for (const std::string& pattern : patterns) {
    if (pattern.empty() || pattern.find('\0') != pattern.npos) {
      throw std::invalid_argument("a path is empty or has a null character in it");
    }
    if (pattern.find('{') == pattern.npos || (!is_url(pattern) && look_up(pattern))) {
      paths.push_back(pattern);
    } else {
      std::ranges::move(expand_braces(pattern), std::back_inserter(paths));
    }
    sources.resize(paths.size(), &pattern);
  }
  auto literal = look_up_all(paths);
  Files found;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    Files entries = literal[i] ? Files{*literal[i]} : is_glob(paths[i]) ? glob(paths[i]) : Files();
    if (entries.empty()) nothing_matches(paths[i], *sources[i]);
    add_each_once(entries, contents, found);
  }
  return found;
}

Files find_files(const std::vector<std::string>& patterns,
                 const std::vector<std::string_view>& extensions) {
  std::string last_folder;
  Files files = find_paths(patterns, [&](const FileInfo& folder) {
    last_folder = folder.name;
    return data_files(folder, extensions);
  });
  if (files.empty()) {
    throw std::invalid_argument(fmt::format("the folder {} has no files of data", last_folder));
  }
  return files;
}

bool matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

bool is_hidden(std::string_view relative_path) {
  while (true) {
    const std::size_t slash = relative_path.find('/');
    const std::string_view part = relative_path.substr(0, slash);
    if ((part.starts_with('.') && part != "." && part != "..") || part == "__MACOSX") return true;
    if (slash == relative_path.npos) return false;
    relative_path.remove_prefix(slash + 1);
  }
}

std::string extension_of(std::string_view path) {
  const std::string_view name = last_part(path);
  const std::size_t dot = name.rfind('.');
  std::string extension(dot == name.npos ? "" : name.substr(dot + 1));
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool is_compressor_extension(std::string_view extension) {
  constexpr std::array<std::string_view, 6> kAll{"gz", "gzip", "zst", "zstd", "xz", "bz2"};
  return std::ranges::count(kAll, extension) != 0;
}

}  // namespace feedline::io
