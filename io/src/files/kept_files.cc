#include "feedline/io/internal/kept_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <memory>
#include <string>

#include "files/local.h"
#include "files/volume.h"

namespace feedline::io {
namespace {

std::atomic<std::size_t> files_kept{0};

/// Few enough to leave the program descriptors below 1,024, which `select` needs.
std::size_t most_files_kept() {
  static const std::size_t most = [] {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return std::min<std::size_t>(limit.rlim_cur / 4, 256);
  }();
  return most;
}

}  // namespace

KeptFiles::KeptFiles(const std::vector<FileInfo>& files, When when)
    : files_(files), when_(when), open_(files.size()) {}

KeptFiles::~KeptFiles() {
  for (File* const file : open_) {
    if (file != nullptr) --files_kept;
    delete file;
  }
}

OpenFile KeptFiles::open(std::size_t index) const {
  const std::string& path = files_[index].path;
  const File* kept = open_[index];
  if (kept == nullptr && path.starts_with('/') &&
      (when_ == When::kAlways || Volume(path).is_slow(FileCall::kOpen))) {
    kept = keep(index);
  }
  return kept != nullptr ? OpenFile(*kept) : OpenFile(open_file(files_[index]));
}

const File* KeptFiles::keep(std::size_t index) const {
  File* kept = open_[index];
  if (kept != nullptr || files_kept >= most_files_kept()) return kept;
  std::unique_ptr<File> opened = open_to_keep(files_[index]);
  // Many threads may have been opening files meanwhile.
  if (files_kept++ < most_files_kept() &&
      open_[index].compare_exchange_strong(kept, opened.get())) {
    return opened.release();
  }
  --files_kept;
  return kept;
}

}  // namespace feedline::io
