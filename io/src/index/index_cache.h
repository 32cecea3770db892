#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "feedline/io/internal/file.h"
#include "index/table.h"

namespace feedline::io {

/// The place in the user's cache for the index of one file, folder or URL. A cache that is
/// missing, read-only or full only means that the index is built each time.
class SavedIndex {
 public:
  /// `format` names the kind of index and the version of its rows, as in "tar1".
  SavedIndex(const std::string& path, std::string_view format);

  /// The saved table if it is intact and `is_current` accepts it, or else a new one, which is saved
  /// atomically. Of the processes that want it at once, one builds it while the others wait.
  TablePtr get(const std::function<bool(const Table&)>& is_current,
               const std::function<TablePtr()>& build) const;

  void discard() const;

 private:
  TablePtr load() const;

  std::filesystem::path file_;  // empty if the user has no cache
};

/// Makes a file's table, whose summary must start with `stamp`.
using StampedBuild = std::function<TablePtr(const std::string& stamp)>;

/// The index of one file, which is built again when the file has changed. Files that are indexed
/// together share `settled`, so that they wait for the clock only once.
TablePtr index_of_file(const FileInfo& file, std::string_view format, std::once_flag& settled,
                       const StampedBuild& build);

/// Changes whenever the local file does, or the entries of the folder. Empty if there is none.
std::string stamp_of(const std::string& path);
std::string stamp_of(const struct stat& status);

/// Waits out the tick of the clock that dates files, so that a change from now on gets another
/// stamp than one from before.
void let_stamps_settle();

}  // namespace feedline::io
