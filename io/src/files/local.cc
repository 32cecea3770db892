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
        descriptor_(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!descriptor_) fail("open the file");
  }

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    read_unverified(offset, out);
    // After the read, so that the bytes cannot be newer than the check.
    verify();
  }

  void read_unverified(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count =
          ::pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset));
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
    if (::fstat(descriptor_.get(), &status) != 0) fail("read the file");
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

/// Holds no descriptor between reads, so that any number of streams may be open.
class LocalStream final : public Stream {
 public:
  LocalStream(FileInfo file, std::uint64_t offset) : file_(std::move(file)), offset_(offset) {}

  std::size_t read(std::span<std::byte> out) override {
    check_interrupt();
    const std::uint64_t left = file_.size - std::min(offset_, file_.size);
    out = out.first(std::min<std::uint64_t>(out.size(), left));
    LocalFile(file_).read_at(offset_, out);
    offset_ += out.size();
    return out.size();
  }

 private:
  FileInfo file_;
  std::uint64_t offset_;
};

class LocalFileSystem final : public FileSystem {
 public:
  std::vector<std::optional<FileInfo>> stat(std::span<const std::string> paths) const override {
    std::vector<std::optional<FileInfo>> found;
    for (const std::string& name : paths) {
      check_interrupt();
      std::string path = resolve(name);
      struct stat status{};
      if (::stat(path.c_str(), &status) != 0) {
        if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) fail("look it up", name);
        found.emplace_back();
      } else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
        found.emplace_back(describe(std::move(path), name, status));
      } else {
        throw std::invalid_argument(fmt::format(
            "{} is a pipe, a socket or a device, which cannot be read again each epoch. Save it to "
            "a file, or read it yourself in an IterableWrapper.",
            name));
      }
    }
    return found;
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

struct FolderWalker {
  struct CloseFolder {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  void enter(const std::string& relative) {
    const std::unique_ptr<DIR, CloseFolder> folder(
        ::opendir(join_path(root.path, relative).c_str()));
    struct stat status{};
    if (!folder || ::fstat(::dirfd(folder.get()), &status) != 0) cannot_list(relative);
    const std::pair identity(status.st_dev, status.st_ino);
    if (std::ranges::find(ancestors, identity) != ancestors.end()) return;
    ancestors.push_back(identity);
    for (const std::string& child : visit_entries(folder.get(), relative)) enter(child);
    ancestors.pop_back();
  }

  /// Returns the folders to go into.
  std::vector<std::string> visit_entries(DIR* folder, const std::string& relative) const {
    std::vector<std::string> children;
    while (true) {
      check_interrupt();
      errno = 0;
      const dirent* entry = ::readdir(folder);
      if (entry == nullptr && errno != 0) cannot_list(relative);
      if (entry == nullptr) return children;
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      struct stat status{};
      const bool broken = ::fstatat(::dirfd(folder), entry->d_name, &status, 0) != 0;
      if (!broken && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) continue;
      std::string path = join_path(relative, name);
      if (visit(path, status) && S_ISDIR(status.st_mode)) children.push_back(std::move(path));
    }
  }

  [[noreturn]] void cannot_list(const std::string& relative) const {
    fail("list the folder", join_path(root.name, relative));
  }

  const FileInfo& root;
  const Visitor& visit;
  std::vector<std::pair<dev_t, ino_t>> ancestors{};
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

std::string version_of(const struct stat& status) {
  return fmt::format("{}.{}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void walk(const FileInfo& root, const Visitor& visit) { FolderWalker{root, visit}.enter(""); }

}  // namespace feedline::io
