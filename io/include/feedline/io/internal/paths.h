#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// The files that `patterns` stand for. Each is a path, a folder, a glob or a brace pattern; a path
/// that exists is never taken for a pattern. Patterns and braces keep their order, and the files of
/// a folder or a glob are sorted by bytes. A glob gives each file once.
///
/// A folder stands for all files below it but hidden ones and markers such as `_SUCCESS`. If some
/// of them have one of `extensions`, perhaps followed by a compressor's, it stands for only those.
///
/// Throws `std::invalid_argument` if a pattern, or one alternative of a brace, matches nothing.
std::vector<FileInfo> find_files(const std::vector<std::string>& patterns,
                                 const std::vector<std::string_view>& extensions = {});

/// What a folder stands for.
using FolderContents = std::function<std::vector<FileInfo>(const FileInfo& folder)>;

/// Like `find_files`, but a folder stands for its `contents`, or without those for itself.
std::vector<FileInfo> find_paths(const std::vector<std::string>& patterns,
                                 const FolderContents& contents = {});

/// `FileSystem::stat` for paths anywhere. Neighbours on one file system are looked up together.
std::vector<std::optional<FileInfo>> look_up_all(std::span<const std::string> paths);

/// The shell's expansion of "{a,b}" and "{000..127}". Other braces stay as they are.
std::vector<std::string> expand_braces(std::string_view pattern);

/// Whether `name` matches a shell pattern with `*`, `?` and `[...]`.
bool matches(const std::string& pattern, const std::string& name);

/// Whether some part of a relative path starts with a dot or is an archiver's `__MACOSX`.
bool is_hidden(std::string_view relative_path);

/// What follows the last dot of a path's last part, in lower case.
std::string extension_of(std::string_view path);

/// Whether it is "gz", "zst" or the like.
bool is_compressor_extension(std::string_view extension);

}  // namespace feedline::io
