#include "workers/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>

#include "workers/posix.h"

namespace feedline::workers {

OpenFiles OpenFiles::find() {
  OpenFiles found;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int descriptor = std::stoi(entry.path().filename());
    struct stat file{};
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) continue;
    // Writers must go on sharing an offset, or they would overwrite each other's lines.
    if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) continue;
    const off_t offset = lseek(descriptor, 0, SEEK_CUR);
    if (offset >= 0) found.files_.push_back({descriptor, file.st_dev, file.st_ino, offset});
  }
  return found;
}

void OpenFiles::unshare() const noexcept {
  for (const auto& [descriptor, device, inode, offset] : files_) {
    // Another thread may have closed it between `find` and the fork.
    struct stat file{};
    if (fstat(descriptor, &file) != 0 || file.st_dev != device || file.st_ino != inode) continue;
    // This path also opens a file that was renamed or deleted.
    const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
    const Descriptor own(
        open(path.c_str(), (fcntl(descriptor, F_GETFL) & ~O_NOFOLLOW) | O_CLOEXEC));
    if (!own || lseek(own.get(), offset, SEEK_SET) < 0) continue;
    dup3(own.get(), descriptor, (fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  }
}

}  // namespace feedline::workers
