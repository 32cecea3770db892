#include "feedline/io/internal/mapped_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstring>

#include "feedline/io/internal/descriptor.h"
#include "feedline/io/internal/interrupt.h"
#include "files/local.h"

namespace feedline::io {

/// The handler can take no lock, so slots are used again and never freed.
struct MapGuard::Slot {
  std::atomic<void*> start = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> lost = false;
  std::atomic<bool> taken = true;
  Slot* older = nullptr;
};

namespace {

/// A process may have about 65,000 maps in all.
constexpr std::size_t kMostMaps = 4096;

/// Where to go if this thread touches a page that has gone. Null outside a visit.
thread_local sigjmp_buf* volatile way_out = nullptr;
struct sigaction earlier_action{};

std::atomic<MapGuard::Slot*> newest_slot = nullptr;

/// Returns false unless `address` lies in a guarded map, which now reads as zeros.
bool blank_guarded_map(const void* address) {
  for (MapGuard::Slot* slot = newest_slot; slot != nullptr; slot = slot->older) {
    void* const start = slot->start;
    const std::size_t size = slot->size;
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
    if (start == nullptr || offset >= size || slot->start != start) continue;
    slot->lost = true;
    return mmap(start, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start;
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && way_out != nullptr) siglongjmp(*way_out, 1);
  if (is_fault && blank_guarded_map(info->si_addr)) return;
  if (earlier_action.sa_handler == SIG_IGN && !is_fault) return;
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

bool catches_bus_errors() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    // The jump restores no signal mask, so the handler must not change it.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    return sigaction(SIGBUS, &action, &earlier_action);
  }();
  struct sigaction current{};
  return sigaction(SIGBUS, nullptr, &current) == 0 && current.sa_sigaction == on_bus_error;
}

/// Returns false if `look` has touched a page that has gone, and was left there.
template <class F>
bool survives(const F& look) {
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    way_out = nullptr;
    return false;
  }
  way_out = &here;
  look();
  way_out = nullptr;
  return true;
}

/// Scattered rows each miss the cache, so several are asked for at a time.
void copy_scattered(const std::byte* map, std::span<const MappedFiles::Read> reads,
                    std::size_t size) {
  constexpr std::size_t kAhead = 16;
  for (std::size_t i = 0; size > 0 && i < reads.size(); ++i) {
    if (i + kAhead < reads.size()) {
      __builtin_prefetch(map + reads[i + kAhead].offset);
      __builtin_prefetch(map + reads[i + kAhead].offset + size - 1);
    }
    std::memcpy(reads[i].out, map + reads[i].offset, size);
  }
}

bool is_unchanged(const FileInfo& file, const struct stat& status) {
  return std::cmp_equal(status.st_size, file.size) && version_of(status) == file.version;
}

/// If a read through the map fails, it is repeated on the file itself, which gives the error.
class MappedFile final : public File {
 public:
  MappedFile(const FileInfo& file, const std::byte* map) : file_(file), bytes_(map) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    open_file(file_)->read_at(offset, out);
  }

  void visit(std::uint64_t offset, std::size_t size, const Look& look) const override {
    if (offset + size <= file_.size && survives([&] { look(bytes_ + offset); })) return;
    File::visit(offset, size, look);
  }

  void expect(std::uint64_t offset, std::size_t size) const override {
    constexpr std::size_t kMost = 8192;
    for (std::size_t at = 0; at < std::min(size, kMost); at += 64) {
      __builtin_prefetch(bytes_ + offset + at, 0, 2);
    }
  }

  void verify() const override { verify_unchanged(file_); }

 private:
  const FileInfo& file_;
  const std::byte* bytes_;
};

/// A page's first touch costs more than reading it, and its table entry stays. So a map is only for
/// data that is read again before it has left memory.
bool are_worth_mapping(const std::vector<FileInfo>& files) {
  std::uint64_t bytes = 0;
  for (const FileInfo& file : files) {
    if (is_url(file.path)) return false;
    bytes += file.size;
  }
  const auto memory = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return files.size() <= kMostMaps && bytes <= memory / 4;
}

/// MAP_FAILED if the file system cannot, or the file is another by now.
void* map_file(const FileInfo& file) {
  const Descriptor descriptor(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!descriptor || ::fstat(descriptor.get(), &status) != 0 || !is_unchanged(file, status)) {
    return MAP_FAILED;
  }
  return mmap(nullptr, file.size, PROT_READ, MAP_SHARED, descriptor.get(), 0);
}

}  // namespace

void verify_unchanged(const FileInfo& file) {
  struct stat status{};
  if (::stat(file.path.c_str(), &status) != 0 || !is_unchanged(file, status)) {
    open_file(file)->verify();
  }
}

MappedFiles::MappedFiles(const std::vector<FileInfo>& files)
    : files_(files), maps_(are_worth_mapping(files) ? files.size() : 0) {}

MappedFiles::~MappedFiles() {
  for (std::size_t i = 0; i < maps_.size(); ++i) {
    if (maps_[i] != nullptr && maps_[i] != MAP_FAILED) munmap(maps_[i], files_[i].size);
  }
}

const std::byte* MappedFiles::map_of(std::size_t index) const {
  const FileInfo& file = files_[index];
  if (maps_.empty() || !catches_bus_errors()) return nullptr;
  void* map = maps_[index];
  if (map == nullptr) {
    void* const made = map_file(file);
    if (maps_[index].compare_exchange_strong(map, made)) {
      map = made;
    } else if (made != MAP_FAILED) {
      munmap(made, file.size);
    }
  }
  return map == MAP_FAILED ? nullptr : static_cast<const std::byte*>(map);
}

std::unique_ptr<File> MappedFiles::open(std::size_t index) const {
  const std::byte* map = map_of(index);
  return map == nullptr ? open_file(files_[index])
                        : std::make_unique<MappedFile>(files_[index], map);
}

void MappedFiles::gather(std::size_t index, std::span<const Read> reads, std::size_t size) const {
  const std::byte* map = map_of(index);
  if (map != nullptr && survives([&] { copy_scattered(map, reads, size); })) {
    return verify_unchanged(files_[index]);
  }
  const std::unique_ptr<File> file = open_file(files_[index]);
  for (const Read& read : reads) {
    check_interrupt();
    file->read_unverified(read.offset, {read.out, size});
  }
  file->verify();
}

MapGuard::MapGuard(void* start, std::size_t size) : slot_(newest_slot) {
  catches_bus_errors();
  while (slot_ != nullptr && (slot_->taken || slot_->taken.exchange(true))) slot_ = slot_->older;
  if (slot_ == nullptr) {
    slot_ = new Slot{.older = newest_slot};
    while (!newest_slot.compare_exchange_weak(slot_->older, slot_)) {
    }
  }
  slot_->lost = false;
  slot_->size = size;
  slot_->start = start;
}

MapGuard::~MapGuard() {
  slot_->start = nullptr;
  slot_->taken = false;
}

bool MapGuard::is_lost() const noexcept { return slot_->lost; }

}  // namespace feedline::io
