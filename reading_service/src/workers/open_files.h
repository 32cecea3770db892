#pragma once

#include <sys/types.h>

#include <vector>

namespace feedline::workers {

/// The files that a process has open for reading only, each with its offset. A forked child shares
/// those offsets, so two children that seek and read in one zip file would get each other's bytes.
class OpenFiles {
 public:
  /// This process's, as they stand now.
  static OpenFiles find();

  /// In a forked child: opens each file again under its old number, at the offset that was found.
  void unshare() const noexcept;

 private:
  struct File {
    int descriptor;
    dev_t device;
    ino_t inode;
    off_t offset;
  };

  std::vector<File> files_;
};

}  // namespace feedline::workers
