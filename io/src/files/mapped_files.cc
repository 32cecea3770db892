#include "feedline/io/internal/mapped_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <memory>

#include "feedline/io/internal/descriptor.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/overlap.h"
#include "files/local.h"
#include "files/volume.h"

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
  constexpr std::size_t kAhead = 64;
  for (std::size_t i = 0; size > 0 && i < reads.size() + kAhead; ++i) {
    if (i < reads.size()) {
      __builtin_prefetch(map + reads[i].offset);
      __builtin_prefetch(map + reads[i].offset + size - 1);
    }
    if (i >= kAhead) std::memcpy(reads[i - kAhead].out, map + reads[i - kAhead].offset, size);
  }
}

bool is_unchanged(const FileInfo& file, const struct stat& status) {
  return std::cmp_equal(status.st_size, file.size) && version_of(status) == file.version;
}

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

/// Null if the file system cannot, or the file is another by now.
std::byte* map_file(const FileInfo& file) {
  const Descriptor descriptor = open_for_reading(file.path);
  struct stat status{};
  const auto look = [&] { return ::fstat(descriptor.get(), &status); };
  if (!descriptor || Volume(file.path)(FileCall::kStatus, look) != 0 ||
      !is_unchanged(file, status)) {
    return nullptr;
  }
  void* const map = mmap(nullptr, file.size, PROT_READ, MAP_SHARED, descriptor.get(), 0);
  return map == MAP_FAILED ? nullptr : static_cast<std::byte*>(map);
}

}  // namespace

/// If a read through the map fails, it is repeated on the file itself, which gives the error.
class MappedFiles::Map final : public File {
 public:
  Map(const MappedFiles& all, std::size_t index)
      : kept_(all.kept_),
        index_(index),
        file_(all.files_[index]),
        volume_(file_.path),
        bytes_(map_file(file_)) {}

  ~Map() override {
    if (exists()) munmap(bytes_, file_.size);
  }

  Map(const Map&) = delete;
  Map& operator=(const Map&) = delete;

  bool exists() const noexcept { return bytes_ != nullptr; }

  /// Returns false if `look` was left at a page that has gone.
  template <class F>
  bool show(const F& look) const {
    return volume_(FileCall::kTouch, [&] { return survives([&] { look(bytes_); }); });
  }

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    read_unverified(offset, out);
    verify();
  }

  void read_unverified(std::uint64_t offset, std::span<std::byte> out) const override {
    const auto copy = [&](const std::byte* bytes) {
      std::copy_n(bytes + offset, out.size(), out.data());
    };
    if (!holds(offset, out.size()) || !show(copy)) kept_.open(index_)->read_at(offset, out);
  }

  void visit(std::uint64_t offset, std::size_t size, const Look& look) const override {
    const auto at_offset = [&](const std::byte* bytes) { look(bytes + offset); };
    if (!holds(offset, size) || !show(at_offset)) File::visit(offset, size, look);
  }

  void expect(std::uint64_t offset, std::size_t size) const override {
    constexpr std::size_t kMost = 8192;
    if (!exists() || !holds(offset, size)) return;
    for (std::size_t at = 0; at < std::min(size, kMost); at += 64) {
      __builtin_prefetch(bytes_ + offset + at, 0, 2);
    }
  }

  void verify() const override {
    const File* const open = volume_.is_slow(FileCall::kLookUp) ? kept_.keep(index_) : nullptr;
    open != nullptr ? open->verify() : verify_unchanged(file_);
  }

 private:
  bool holds(std::uint64_t offset, std::size_t size) const {
    return size <= file_.size && offset <= file_.size - size;
  }

  const KeptFiles& kept_;
  std::size_t index_;
  const FileInfo& file_;
  Volume volume_;
  std::byte* bytes_;
};

void verify_unchanged(const FileInfo& file) {
  struct stat status{};
  if (!status_of(file.path, status) || !is_unchanged(file, status)) open_file(file)->verify();
}

MappedFiles::MappedFiles(const std::vector<FileInfo>& files)
    : files_(files), maps_(are_worth_mapping(files) ? files.size() : 0) {}

MappedFiles::~MappedFiles() {
  for (const Map* const map : maps_) delete map;
}

const MappedFiles::Map* MappedFiles::map_of(std::size_t index) const {
  Map* map = maps_[index];
  if (map == nullptr) {
    auto made = std::make_unique<Map>(*this, index);
    if (maps_[index].compare_exchange_strong(map, made.get())) map = made.release();
  }
  return map->exists() ? map : nullptr;
}

MappedFiles::Use::Use(const MappedFiles& files)
    : files_(files), may_map_(!files.maps_.empty() && catches_bus_errors()) {}

OpenFile MappedFiles::Use::open(std::size_t index) const {
  const Map* const map = may_map_ ? files_.map_of(index) : nullptr;
  return map != nullptr ? OpenFile(*map) : files_.kept_.open(index);
}

void MappedFiles::Use::expect(std::size_t index, std::uint64_t offset, std::size_t size) const {
  if (const Map* const map = may_map_ ? files_.maps_[index].load() : nullptr)
    map->expect(offset, size);
}

void MappedFiles::Use::gather(std::size_t index, std::span<const Read> reads,
                              std::size_t size) const {
  const Map* const map = may_map_ ? files_.map_of(index) : nullptr;
  const auto copy = [&](const std::byte* bytes) { copy_scattered(bytes, reads, size); };
  if (map != nullptr && map->show(copy)) return map->verify();
  const OpenFile file = files_.kept_.open(index);
  const auto read = [&](std::size_t i) {
    check_interrupt();
    file->read_unverified(reads[i].offset, {reads[i].out, size});
  };
  call_overlapped(reads.size(), read);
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
