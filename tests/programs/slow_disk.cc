// A library for LD_PRELOAD that makes calls on the files below SLOW_DISK take longer:
//   SLOW_DISK_CALLS=open,stat,read   which of them
//   SLOW_DISK_MS=n                   by how much
//   SLOW_DISK_COUNTS=path            a file of three int64 that all processes share: the calls so
//                                    far, those that are waiting, and the most that ever were
// The benchmarks use it too.

// The C library's own definitions of these calls would be in the way.
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>

namespace {

struct Counts {
  std::atomic<std::int64_t> calls;
  std::atomic<std::int64_t> waiting;
  std::atomic<std::int64_t> most;
};

std::string_view setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

Counts* map_counts() {
  static Counts unshared;
  const auto file = syscall(SYS_openat, AT_FDCWD, std::getenv("SLOW_DISK_COUNTS"), O_RDWR);
  if (file < 0) return &unshared;
  void* const map =
      mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(file), 0);
  close(static_cast<int>(file));
  return static_cast<Counts*>(map);
}

const std::string_view kFolder = setting("SLOW_DISK");
const std::string_view kCalls = setting("SLOW_DISK_CALLS");
const std::chrono::milliseconds kDelay(std::atoi(setting("SLOW_DISK_MS").data()));
Counts* const kCounts = map_counts();

bool is_below(int descriptor, const char* path) {
  if (*path == '/') return std::string_view(path).starts_with(kFolder);
  std::array<char, 4096> target{};
  const std::string link =
      descriptor == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/" + std::to_string(descriptor);
  return readlink(link.c_str(), target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()).starts_with(kFolder);
}

void delay(std::string_view call, int descriptor, const char* path = "") {
  if (kCalls.find(call) == std::string_view::npos || !is_below(descriptor, path)) return;
  ++kCounts->calls;
  const std::int64_t now = ++kCounts->waiting;
  for (std::int64_t most = kCounts->most; most < now;)
    kCounts->most.compare_exchange_weak(most, now);
  std::this_thread::sleep_for(kDelay);
  --kCounts->waiting;
}

template <class F>
F* next(F* /*own*/, const char* name) {
  return reinterpret_cast<F*>(dlsym(RTLD_NEXT, name));
}

int open_slowly(const char* path, int flags, std::va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  delay("open", AT_FDCWD, path);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const int result = open_slowly(path, flags, rest);
  va_end(rest);
  return result;
}

int open64(const char* path, int flags, ...) __attribute__((alias("open")));

FILE* fopen(const char* path, const char* mode) {
  static auto* const real = next(fopen, "fopen");
  delay("open", AT_FDCWD, path);
  return real(path, mode);
}

FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));

DIR* opendir(const char* path) {
  static auto* const real = next(opendir, "opendir");
  delay("open", AT_FDCWD, path);
  return real(path);
}

int fstatat(int folder, const char* path, struct stat* status, int flags) noexcept {
  static auto* const real = next(fstatat, "fstatat");
  delay("stat", folder, path);
  return real(folder, path, status, flags);
}

int stat(const char* path, struct stat* status) noexcept {
  return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char* path, struct stat* status) noexcept {
  return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

ssize_t pread(int descriptor, void* out, std::size_t size, off_t offset) {
  delay("read", descriptor);
  return syscall(SYS_pread64, descriptor, out, size, offset);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
