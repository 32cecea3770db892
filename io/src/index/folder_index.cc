#include "feedline/io/internal/folder_index.h"

#include <algorithm>
#include <tuple>

#include "feedline/core/internal/digest.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/paths.h"
#include "files/local.h"
#include "index/index_cache.h"

// A row is a file's key, label, size and version. The summary is the digest, the number of classes,
// their names, and then the relative path and the stamp of every folder. A broken link, which may
// come to lead to a folder, has an empty stamp.

namespace feedline::io {
namespace {

/// A file that is rewritten in place leaves its folder's stamp alone, so files are compared too:
/// all of them up to this many, and else as many spread evenly. The others are compared when read.
constexpr std::uint64_t kMostCompared = 20000;

struct ClassFile {
  std::string key;
  std::uint64_t size;
  std::string version;
};

struct FolderScan {
  std::vector<std::string> classes;
  std::vector<ClassFile> files;
  std::vector<std::pair<std::string, std::string>> stamps;
};

bool is_in_class(std::string_view key, const Medium& medium) {
  if (key.find('/') == key.npos || is_hidden(key)) return false;
  const std::string extension = extension_of(key);
  return extension.find(' ') == extension.npos &&
         medium.extensions.find(' ' + extension + ' ') != std::string_view::npos;
}

std::string_view class_of(std::string_view key) { return key.substr(0, key.find('/')); }

FolderScan scan_local(const FileInfo& root, const Medium& medium) {
  let_stamps_settle();
  FolderScan scan;
  scan.stamps.emplace_back("", stamp_of(root.path));
  walk(root, [&](const std::string& key, const struct stat& status) {
    if (!S_ISDIR(status.st_mode)) {
      const auto size = static_cast<std::uint64_t>(status.st_size);
      if (is_in_class(key, medium)) {
        scan.files.push_back({key, size, version_of(status)});
      } else if (status.st_mode == 0 && !is_hidden(key)) {
        scan.stamps.emplace_back(key, "");
      }
      return false;
    }
    if (is_hidden(key)) return false;
    if (class_of(key) == key) scan.classes.push_back(key);
    scan.stamps.emplace_back(key, stamp_of(status));
    return true;
  });
  return scan;
}

FolderScan scan_remote(const FileInfo& root, const Medium& medium) {
  FolderScan scan;
  const std::size_t root_size = join_path(root.path, "").size();
  for (const FileInfo& file : file_system_for(root.path).list(root, true)) {
    const std::string key = file.path.substr(root_size);
    if (!is_in_class(key, medium)) continue;
    scan.classes.emplace_back(class_of(key));
    scan.files.push_back({key, file.size, file.version});
  }
  return scan;
}

FolderScan scan_zip(const ZipFolder& root, const Medium& medium) {
  FolderScan scan;
  root.visit([&](std::string_view key, std::uint64_t size) {
    if (key.find('/') == key.npos || is_hidden(class_of(key))) return;
    if (scan.classes.empty() || scan.classes.back() != class_of(key))
      scan.classes.emplace_back(class_of(key));
    if (!key.ends_with('/') && is_in_class(key, medium))
      scan.files.push_back({std::string(key), size, {}});
  });
  return scan;
}

/// Whether the only class is a folder of classes, as `zip -r photos.zip photos` makes it.
bool is_wrapped(const FolderScan& scan) {
  const auto is_nested = [](const ClassFile& file) {
    return std::ranges::count(file.key, '/') > 1;
  };
  return scan.classes.size() == 1 &&
         2 * std::ranges::count_if(scan.files, is_nested) > std::ssize(scan.files);
}

TablePtr tabulate(FolderScan scan) {
  std::ranges::sort(scan.classes);
  scan.classes.erase(std::unique(scan.classes.begin(), scan.classes.end()), scan.classes.end());
  std::ranges::sort(scan.files, {}, [](const ClassFile& file) {
    const std::string_view key = file.key;
    return std::tuple(class_of(key), key.substr(0, key.rfind('/')), key);
  });
  Digest digest;
  Table::Builder table;
  for (const ClassFile& file : scan.files) {
    const auto label = static_cast<std::uint64_t>(
        std::ranges::lower_bound(scan.classes, class_of(file.key), std::less()) -
        scan.classes.begin());
    table.add(RowWriter().text(file.key).number(label).number(file.size).text(file.version));
    digest.add_text(file.key).add_number(label).add_number(file.size);
  }
  RowWriter summary;
  summary.number(digest.value()).number(scan.classes.size());
  for (const std::string& name : scan.classes) summary.text(name);
  for (const auto& [folder, stamp] : scan.stamps) summary.text(folder).text(stamp);
  return std::move(table).finish(summary);
}

FolderIndex::Entry entry_of(const FileInfo& root, RowReader row) {
  const std::string_view key = row.text();
  const auto label = static_cast<std::int64_t>(row.number());
  return {std::string(key),
          label,
          {join_path(root.path, key), join_path(root.name, key), row.number(),
           std::string(row.text())}};
}

bool is_current(const FileInfo& root, const Table& table) {
  RowReader summary = table.summary();
  summary.number();
  for (std::uint64_t classes = summary.number(); classes > 0; --classes) summary.text();
  std::vector<std::array<std::string_view, 2>> stamps;
  while (!summary.at_end()) stamps.push_back({summary.text(), summary.text()});
  const std::uint64_t stride = table.size() / kMostCompared + 1;
  const auto compare = [&](std::size_t i) {
    check_interrupt();
    if (i < stamps.size()) return stamps[i][1] == stamp_of(join_path(root.path, stamps[i][0]));
    const FileInfo file = entry_of(root, table[(i - stamps.size()) * stride]).file;
    struct stat status{};
    if (!status_of(file.path, status)) status = {};
    return static_cast<std::uint64_t>(status.st_size) == file.size &&
           version_of(status) == file.version;
  };
  struct Changed {};
  try {
    for_each_overlapped(stamps.size() + (table.size() + stride - 1) / stride, compare,
                        [](std::size_t /*i*/, bool is_same) {
                          if (!is_same) throw Changed();
                        });
  } catch (const Changed&) {
    return false;
  }
  return true;
}

}  // namespace

FolderIndex::FolderIndex(FileInfo root, const Medium& medium)
    : root_(std::move(root)), medium_(medium) {
  table_ = is_url(root_.path)
               ? tabulate(scan_remote(root_, medium))
               : SavedIndex(root_.path, medium_.format)
                     .get([&](const Table& table) { return is_current(root_, table); },
                          [&] { return tabulate(scan_local(root_, medium)); });
  read_summary();
}

FolderIndex::FolderIndex(const ZipFolder& root, const Medium& medium)
    : root_(root.zip()), medium_(medium), zip_(root) {
  FolderScan scan = scan_zip(root, medium);
  while (root.is_whole_zip() && is_wrapped(scan)) {
    zip_ = zip_->below(scan.classes.front());
    scan = scan_zip(*zip_, medium);
  }
  table_ = tabulate(std::move(scan));
  read_summary();
}

void FolderIndex::read_summary() {
  RowReader summary = table_->summary();
  digest_ = summary.number();
  classes_.resize(summary.number());
  for (std::string& name : classes_) name = summary.text();
  while (!summary.at_end()) {
    const std::string_view link = summary.text();
    if (!summary.text().empty()) continue;
    warn(join_path(root_.name, link) + " is a broken link. If it should lead to a folder, those " +
         std::string(medium_.plural) + " are missing");
    break;
  }
}

std::uint64_t FolderIndex::size() const { return table_->size(); }

FolderIndex::Entry FolderIndex::operator[](std::uint64_t index) const {
  Entry entry = entry_of(root_, (*table_)[index]);
  if (static_cast<std::uint64_t>(entry.label) >= classes_.size()) throw damaged_index();
  if (zip_) entry.file = {.path = {}, .name = zip_->name_of(entry.key), .size = entry.file.size};
  return entry;
}

Buffer FolderIndex::read(const Entry& entry, std::uint64_t limit) const {
  if (zip_) return zip_->read(entry.key, limit);
  try {
    return read_whole(entry.file, limit);
  } catch (const DataError&) {
    if (entry.file.size <= limit) SavedIndex(root_.path, medium_.format).discard();
    throw;
  }
}

void FolderIndex::verify(const Entry& entry) const {
  if (zip_ || is_url(root_.path)) return;
  try {
    open_file(entry.file)->verify();
  } catch (const DataError&) {
    SavedIndex(root_.path, medium_.format).discard();
    throw;
  }
}

}  // namespace feedline::io
