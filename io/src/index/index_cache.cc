#include "index/index_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/descriptor.h"
#include "feedline/io/internal/file.h"
#include "feedline/io/internal/interrupt.h"
#include "files/local.h"

namespace feedline::io {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kTick{10};

/// Processes share the pages of a large index. Small ones are copied, as mappings are limited.
constexpr std::size_t kSmallestMapped = std::size_t{256} << 10U;

fs::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "feedline" / "indexes";
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/') return fs::path(home) / ".cache" / "feedline" / "indexes";
  return {};
}

/// The file that an index is written to before it gets its name. It is the lock as well, which the
/// system releases if its holder dies.
class Draft {
 public:
  /// Waits for the lock. The draft is unusable if the cache cannot be written.
  explicit Draft(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    while (!try_lock()) {
      check_interrupt();
      std::this_thread::sleep_for(kTick);
    }
  }

  ~Draft() {
    if (file_) ::unlink(path_.c_str());
  }

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// There is no sync: what a crash leaves of the file fails its checksum.
  void publish(std::string_view bytes, const fs::path& target) {
    if (!file_ || ::ftruncate(file_->get(), 0) != 0) return;
    while (!bytes.empty()) {
      const ssize_t count = ::write(file_->get(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return;
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    if (::rename(path_.c_str(), target.c_str()) == 0) file_.reset();
  }

 private:
  /// Returns false if the caller should wait and try again.
  bool try_lock() {
    const int number =
        file_.emplace(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644)).get();
    if (number < 0 || ::flock(number, LOCK_EX | LOCK_NB) != 0) {
      const bool busy = errno == EWOULDBLOCK || errno == EINTR;
      file_.reset();
      return !busy;
    }
    // The last holder may have renamed or removed the file since it was opened.
    struct stat held{};
    struct stat named{};
    return ::fstat(number, &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

  fs::path path_;
  std::optional<Descriptor> file_;
};

}  // namespace

SavedIndex::SavedIndex(const std::string& path, std::string_view format) : file_(cache_folder()) {
  std::error_code error;
  const fs::path real = is_url(path) ? fs::path(path) : fs::canonical(path, error);
  if (error) file_.clear();
  if (!file_.empty()) file_ /= fmt::format("{}.{}", Digest().add_text(real.native()).hex(), format);
}

TablePtr SavedIndex::load() const {
  const Descriptor file(::open(file_.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return nullptr;
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size < kSmallestMapped) {
    const Buffer block = Buffer::allocate(size);
    const bool whole = ::read(file.get(), block.data(), size) == status.st_size;
    return whole ? Table::from_block(block) : nullptr;
  }
  void* pages = ::mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (pages == MAP_FAILED) return nullptr;
  const std::shared_ptr<void> owner(pages, [size](void* start) { ::munmap(start, size); });
  return Table::from_block({owner, static_cast<std::byte*>(pages), size});
}

TablePtr SavedIndex::get(const std::function<bool(const Table&)>& is_current,
                         const std::function<TablePtr()>& build) const {
  if (file_.empty()) return build();
  const auto usable = [&]() -> TablePtr {
    try {
      TablePtr saved = load();
      return saved && is_current(*saved) ? saved : nullptr;
    } catch (const DataError&) {
      return nullptr;
    }
  };
  if (TablePtr saved = usable()) return saved;
  Draft draft(file_.native() + ".draft");
  if (TablePtr saved = usable()) return saved;
  TablePtr table = build();
  draft.publish(table->block(), file_);
  return table;
}

void SavedIndex::discard() const { ::unlink(file_.c_str()); }

TablePtr index_of_file(const FileInfo& file, std::string_view format, std::once_flag& settled,
                       const StampedBuild& build) {
  const bool remote = is_url(file.path);
  // Nothing would show that such a file has changed.
  if (remote && file.version.empty()) return build({});
  const auto stamp = [&] {
    return remote ? fmt::format("{} {}", file.size, file.version) : stamp_of(file.path);
  };
  const auto is_current = [&](const Table& table) { return table.summary().text() == stamp(); };
  return SavedIndex(file.path, format).get(is_current, [&] {
    if (!remote) std::call_once(settled, let_stamps_settle);
    return build(stamp());
  });
}

std::string stamp_of(const std::string& path) {
  struct stat status{};
  return status_of(path, status) ? stamp_of(status) : "";
}

std::string stamp_of(const struct stat& status) {
  // With the time of the last change of status, which no program can set back.
  return fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void let_stamps_settle() { std::this_thread::sleep_for(kTick); }

}  // namespace feedline::io
