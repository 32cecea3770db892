#pragma once

#include <sys/stat.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "feedline/io/internal/descriptor.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

const FileSystem& local_file_system();

/// A local file that may stay open for long: `verify` also notices that another has taken its name.
std::unique_ptr<File> open_to_keep(const FileInfo& file);

/// `open` and `stat`, which leave the cause of a failure in `errno`.
Descriptor open_for_reading(const std::string& path);
bool status_of(const std::string& path, struct stat& status);

/// What `FileInfo::version` is for a local file.
std::string version_of(const struct stat& status);

/// Called with an entry's path relative to the root and its status, which is all zeros for a broken
/// link. For a folder, it returns whether to go in.
using Visitor = std::function<bool(const std::string& relative, const struct stat& status)>;

/// Visits what lies below `root`, following symbolic links but not those that lead in a circle. A
/// folder is listed only after its own visit. Throws DataError for a folder that cannot be read.
void walk(const FileInfo& root, const Visitor& visit);

}  // namespace feedline::io
