#include "files/local.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#include "feedline/core/errors.h"
#include "feedline/io/internal/descriptor.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/kept_files.h"
#include "feedline/io/internal/overlap.h"
#include "files/volume.h"

namespace feedline::io {
namespace {

[[noreturn]] void fail(std::string_view action, const std::string& where = {}) {
  const int code = errno;
  const DataError error(fmt::format("cannot {}: {}", action, std::system_category().message(code)),
                        where);
  // Anything else, such as a lack of descriptors or a lost mount, is no fault of this file.
  constexpr std::array kOwnFaults{ENOENT, ENOTDIR, EISDIR, ELOOP, EACCES, EPERM};
  throw std::ranges::count(kOwnFaults, code) > 0 ? error : error.unskippable();
}

FileInfo describe(std::string path, std::string name, const struct stat& status) {
  return {std::move(path), std::move(name), static_cast<std::uint64_t>(status.st_size),
          version_of(status), S_ISDIR(status.st_mode)};
}

/// Absolute, so that a later change of the working directory does no harm.
std::string resolve(std::string_view path) {
  if (path.starts_with("file://")) path.remove_prefix(7);
  const char* home = std::getenv("HOME");
  if (home != nullptr && path.starts_with("~/")) return join_path(home, path.substr(2));
  return std::filesystem::absolute(path.empty() ? "." : path);
}

class LocalFile : public File {
 public:
  explicit LocalFile(const FileInfo& file)
      : size_(file.size),
        version_(file.version),
        volume_(file.path),
        descriptor_(open_for_reading(file.path)) {
    if (!descriptor_) fail("open the file");
  }

  ~LocalFile() override {
    volume_(FileCall::kClose, [&] { return ::close(descriptor_.release()); });
  }

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    read_unverified(offset, out);
    // After the read, so that the bytes cannot be newer than the check.
    verify();
  }

  void read_unverified(std::uint64_t offset, std::span<std::byte> out) const override {
    expect_bytes(out.size());
    while (!out.empty()) {
      const ssize_t count = volume_(FileCall::kRead, [&] {
        return ::pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      });
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail("read the file");
      if (count == 0) break;
      offset += static_cast<std::uint64_t>(count);
      out = out.subspan(static_cast<std::size_t>(count));
    }
    if (out.empty()) return;
    verify();
    throw DataError(fmt::format("the file ends early, after {} bytes", size_));
  }

  void verify() const override { expect_unchanged(status()); }

 protected:
  struct stat status() const {
    struct stat status{};
    if (volume_(FileCall::kStatus, [&] { return ::fstat(descriptor_.get(), &status); }) != 0) {
      fail("read the file");
    }
    return status;
  }

  void expect_unchanged(const struct stat& status) const {
    if (static_cast<std::uint64_t>(status.st_size) != size_) {
      throw DataError(
          fmt::format("the file has changed from {} to {} bytes since the pipe was built", size_,
                      status.st_size));
    }
    if (version_of(status) != version_) {
      throw DataError("the file has changed since the pipe was built");
    }
  }

 private:
  std::uint64_t size_;
  std::string version_;
  Volume volume_;
  Descriptor descriptor_;
};

/// Writing, renaming or removing a file all change its status, so only then is its path looked up.
class KeptFile final : public LocalFile {
 public:
  explicit KeptFile(const FileInfo& file) : LocalFile(file), file_(file), opened_(status()) {
    expect_unchanged(opened_);
  }

  void verify() const override {
    const struct stat now = status();
    if (signs_of(now) == signs_of(opened_)) return;
    expect_unchanged(now);
    LocalFile(file_).verify();
  }

 private:
  static std::array<std::int64_t, 6> signs_of(const struct stat& status) {
    return {status.st_size,        static_cast<std::int64_t>(status.st_nlink),
            status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
            status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

  FileInfo file_;
  struct stat opened_;
};

/// Any number of streams may be open, since one holds a descriptor between reads only as KeptFiles
/// allows.
class LocalStream final : public Stream {
 public:
  LocalStream(FileInfo file, std::uint64_t offset) : file_{std::move(file)}, offset_(offset) {}

  std::size_t read(std::span<std::byte> out) override {
    check_interrupt();
    const std::uint64_t left = file_[0].size - std::min(offset_, file_[0].size);
    out = out.first(std::min<std::uint64_t>(out.size(), left));
    kept_.open(0)->read_at(offset_, out);
    offset_ += out.size();
    return out.size();
  }

 private:
  std::vector<FileInfo> file_;
  KeptFiles kept_{file_, KeptFiles::When::kSlow};
  std::uint64_t offset_;
};

std::optional<FileInfo> look_up_local(const std::string& name) {
  check_interrupt();
  std::string path = resolve(name);
  struct stat status{};
  if (!status_of(path, status)) {
    if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) fail("look it up", name);
    return std::nullopt;
  }
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
    return describe(std::move(path), name, status);
  }
  throw std::invalid_argument(fmt::format(
      "{} is a pipe, a socket or a device, which cannot be read again each epoch. Save it to "
      "a file, or read it yourself in an IterableWrapper.",
      name));
}

class LocalFileSystem final : public FileSystem {
 public:
  std::vector<std::optional<FileInfo>> stat(std::span<const std::string> paths) const override {
    return read_overlapped(paths, look_up_local);
  }

  std::vector<FileInfo> list(const FileInfo& folder, bool recursive) const override {
    std::vector<FileInfo> entries;
    walk(folder, [&](const std::string& relative, const struct stat& status) {
      if (!recursive || !S_ISDIR(status.st_mode)) {
        entries.push_back(
            describe(join_path(folder.path, relative), join_path(folder.name, relative), status));
      }
      return recursive;
    });
    return entries;
  }

  StreamPtr stream(const FileInfo& file, std::uint64_t offset) const override {
    return std::make_unique<LocalStream>(file, offset);
  }

  std::unique_ptr<File> open(const FileInfo& file) const override {
    return std::make_unique<LocalFile>(file);
  }
};

/// Goes down one level at a time, so that the folders of a level can be listed side by side.
class FolderWalker {
 public:
  FolderWalker(const FileInfo& root, const Visitor& visit) : root_(root), visit_(visit) {}

  void run() const {
    for (std::vector<Folder> level(1); !level.empty();) {
      std::vector<Folder> below;
      for_each_overlapped(
          level.size(), [&](std::size_t i) { return read(level[i]); },
          [&](std::size_t i, const Contents& contents) {
            for (const auto& [name, status] : contents.entries) {
              std::string path = join_path(level[i].relative, name);
              if (visit_(path, status) && S_ISDIR(status.st_mode)) {
                below.push_back({std::move(path), contents.ancestors});
              }
            }
          });
      level = std::move(below);
    }
  }

 private:
  using Identities = std::vector<std::pair<dev_t, ino_t>>;

  struct Folder {
    std::string relative;
    Identities ancestors;
  };

  struct Contents {
    /// Those of the entries.
    Identities ancestors;
    std::vector<std::pair<std::string, struct stat>> entries{};
  };

  struct CloseFolder {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  Contents read(const Folder& folder) const {
    const std::string path = join_path(root_.path, folder.relative);
    const Volume volume(join_path(path, ""));
    const std::unique_ptr<DIR, CloseFolder> open(
        volume(FileCall::kOpen, [&] { return ::opendir(path.c_str()); }));
    if (!open) cannot_list(folder);
    const int descriptor = ::dirfd(open.get());
    struct stat own{};
    if (volume(FileCall::kStatus, [&] { return ::fstat(descriptor, &own); }) != 0) {
      cannot_list(folder);
    }
    const std::pair identity(own.st_dev, own.st_ino);
    if (std::ranges::count(folder.ancestors, identity) > 0) return {};
    Contents contents{folder.ancestors};
    contents.ancestors.push_back(identity);

    std::vector<std::string> names;
    if (!volume(FileCall::kList, [&] { return read_names(open.get(), names); }))
      cannot_list(folder);
    const auto look_up = [&](std::size_t i) {
      check_interrupt();
      struct stat status{};
      volume(FileCall::kLookUp,
             [&] { return ::fstatat(descriptor, names[i].c_str(), &status, 0); });
      return status;
    };
    for_each_overlapped(names.size(), look_up, [&](std::size_t i, const struct stat& status) {
      if (status.st_mode != 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return;
      contents.entries.emplace_back(std::move(names[i]), status);
    });
    return contents;
  }

  /// Returns false if it fails, with the cause in `errno`.
  static bool read_names(DIR* folder, std::vector<std::string>& names) {
    while (true) {
      check_interrupt();
      errno = 0;
      const dirent* entry = ::readdir(folder);
      if (entry == nullptr) return errno == 0;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
  }

  [[noreturn]] void cannot_list(const Folder& folder) const {
    fail("list the folder", join_path(root_.name, folder.relative));
  }

  const FileInfo& root_;
  const Visitor& visit_;
};

}  // namespace

const FileSystem& local_file_system() {
  // Never destroyed, as threads may still read while the process exits.
  static const auto* const instance = new LocalFileSystem;
  return *instance;
}

std::unique_ptr<File> open_to_keep(const FileInfo& file) {
  return std::make_unique<KeptFile>(file);
}

Descriptor open_for_reading(const std::string& path) {
  return Descriptor(Volume(path)(
      FileCall::kOpen, [&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }));
}

bool status_of(const std::string& path, struct stat& status) {
  return Volume(path)(FileCall::kLookUp, [&] { return ::stat(path.c_str(), &status); }) == 0;
}

std::string version_of(const struct stat& status) {
  return fmt::format("{}.{}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void walk(const FileInfo& root, const Visitor& visit) { FolderWalker(root, visit).run(); }

}  // namespace feedline::io
