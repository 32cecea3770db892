#include "remote/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "feedline/core/internal/digest.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "remote/http.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "feedline-";

/// Locks on an entry's first bytes, which the kernel releases however their holder ends.
constexpr off_t kReadersByte = 0;
constexpr off_t kWriterByte = 1;

[[noreturn]] void fail(int code = errno) { throw std::system_error(code, std::generic_category()); }

LockableFile open_in_cache(const fs::path& path, int flags) {
  return LockableFile(::open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, 0600));
}

/// Held while names in the folder are looked up or changed.
LockableFile lock_folder(const fs::path& folder) {
  constexpr int kMostMilliseconds = 10'000;
  LockableFile file = open_in_cache(folder / ".lock", O_RDWR | O_CREAT);
  if (!file) fail();
  for (int waited = 0; !file.try_lock(0, F_WRLCK); ++waited) {
    if (waited == kMostMilliseconds) fail(EBUSY);
    check_interrupt();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return file;
}

/// Whether a query's parameter only grants access, and so differs between URLs for one file.
bool is_signature(std::string_view parameter) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"x-amz-", "x-goog-", "awsaccesskeyid=", "googleaccessid=", "signature=", "expires=",
       "policy=", "key-pair-id=", "sig=", "se=", "st="});
  const std::string lower = lower_case(parameter);
  return std::ranges::any_of(kStarts, [&](auto start) { return lower.starts_with(start); });
}

/// The name holds the size, so that an unfinished entry counts for all the room that it will take.
std::string entry_name(const std::string& url, const FileInfo& file) {
  Digest digest;
  digest.add_text(without_secrets(url)).add_text(file.version);
  std::istringstream query(url.substr(std::min(url.find('?'), url.size() - 1) + 1));
  for (std::string parameter; std::getline(query, parameter, '&');) {
    if (!is_signature(parameter)) digest.add_text(parameter);
  }
  return fmt::format("{}{}-{}", kPrefix, digest.hex(), file.size);
}

/// A killed process's entry can be continued. After a reboot it cannot, as it was never synced.
fs::path unfinished_name(fs::path whole) {
  static const std::uint64_t boot = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return Digest().add_text(id).value();
  }();
  return whole.replace_extension(fmt::format("part{:x}", boot));
}

struct CachedFile {
  fs::path path;
  std::uint64_t size;
  fs::file_time_type used;
};

/// Files that the cache did not name are neither counted nor touched.
std::vector<CachedFile> stored_in(const fs::path& folder) {
  std::vector<CachedFile> stored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string stem = entry.path().stem();
    const std::size_t size_at = kPrefix.size() + Digest().hex().size() + 1;
    if (!stem.starts_with(kPrefix) || stem.size() <= size_at) continue;
    if (const auto size = whole_number(stem.substr(size_at))) {
      std::error_code gone;
      stored.push_back({entry.path(), *size, entry.last_write_time(gone)});
    }
  }
  return stored;
}

bool make_room(const fs::path& folder, std::uint64_t size, std::uint64_t cap) {
  if (size > cap) return false;
  std::vector<CachedFile> stored = stored_in(folder);
  std::ranges::sort(stored, {}, &CachedFile::used);
  for (const CachedFile& entry : stored) size += entry.size;
  for (const CachedFile& entry : stored) {
    if (size <= cap) break;
    const LockableFile file = open_in_cache(entry.path, O_RDWR);
    if (file && file.try_lock(kReadersByte, F_WRLCK) && fs::remove(entry.path)) size -= entry.size;
  }
  return size <= cap;
}

void warn_once(const fs::path& folder, const std::system_error& error) {
  static std::atomic<bool> warned{false};
  if (warned.exchange(true)) return;
  warn(fmt::format("the download cache in {} cannot be written ({}), so files are read without it.",
                   folder.string(), error.code().message()));
}

}  // namespace

std::unique_ptr<CacheEntry> CacheEntry::find(const std::string& url, const FileInfo& file) {
  return look_up(url, file, false);
}

std::unique_ptr<CacheEntry> CacheEntry::find_or_add(const std::string& url, const FileInfo& file) {
  return look_up(url, file, true);
}

std::unique_ptr<CacheEntry> CacheEntry::look_up(const std::string& url, const FileInfo& file,
                                                bool add) {
  const Settings settings = Settings::from_environment();
  const bool cacheable = !file.version.empty() && file.size != FileInfo::kUnknownSize;
  if (settings.cache_folder.empty() || !cacheable || file.size == 0) return nullptr;
  try {
    const fs::path folder = fs::absolute(settings.cache_folder);
    fs::create_directories(folder);
    const LockableFile lock = lock_folder(folder);
    const fs::path whole = folder / entry_name(url, file);
    if (fs::exists(whole) && fs::file_size(whole) != file.size) fs::remove(whole);
    const fs::path path = fs::exists(whole) ? whole : unfinished_name(whole);
    if (path != whole && !add) return nullptr;
    if (!fs::exists(path) && !make_room(folder, file.size, settings.cache_bytes)) return nullptr;

    LockableFile descriptor = open_in_cache(path, O_RDWR | O_APPEND | O_CREAT);
    if (!descriptor || !descriptor.try_lock(kReadersByte, F_RDLCK)) fail();
    fs::last_write_time(path, fs::file_time_type::clock::now());
    return std::make_unique<CacheEntry>(std::move(descriptor), whole, file.size);
  } catch (const std::system_error& error) {
    warn_once(settings.cache_folder, error);
    return nullptr;
  }
}

CacheEntry::CacheEntry(LockableFile descriptor, fs::path whole, std::uint64_t size)
    : descriptor_(std::move(descriptor)), whole_(std::move(whole)), size_(size) {}

std::size_t CacheEntry::read_at(std::uint64_t offset, std::span<std::byte> out) const {
  const ssize_t count =
      pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset));
  return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
}

bool CacheEntry::unfinished() const {
  struct stat mine{};
  struct stat named{};
  return fstat(descriptor_.get(), &mine) == 0 &&
         stat(unfinished_name(whole_).c_str(), &named) == 0 && mine.st_ino == named.st_ino;
}

bool CacheEntry::claim() const { return descriptor_.try_lock(kWriterByte, F_WRLCK); }

std::uint64_t CacheEntry::written() const {
  struct stat status{};
  if (fstat(descriptor_.get(), &status) != 0) fail();
  return static_cast<std::uint64_t>(status.st_size);
}

void CacheEntry::append(std::span<const std::byte> bytes) const {
  // Writing out as it goes keeps the final sync, which cannot be interrupted, short.
  constexpr std::uint64_t kSyncEvery = 32 << 20;
  const std::uint64_t before = written();
  const bool sync = before / kSyncEvery != (before + bytes.size()) / kSyncEvery;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
  if (sync && fdatasync(descriptor_.get()) != 0) fail();
}

void CacheEntry::publish() const {
  if (written() != size_) fail(EIO);
  if (fdatasync(descriptor_.get()) != 0) fail();
  const LockableFile lock = lock_folder(whole_.parent_path());
  if (unfinished()) fs::rename(unfinished_name(whole_), whole_);
}

void CacheEntry::discard(const std::system_error& error) const {
  warn_once(whole_.parent_path(), error);
  if (unfinished()) unlink(unfinished_name(whole_).c_str());
}

}  // namespace feedline::io::remote
