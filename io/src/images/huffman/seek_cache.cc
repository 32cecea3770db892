#include "feedline/io/internal/seek_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/machine_file.h"
#include "formats/bytes.h"

namespace feedline::io {
namespace {

/// It is part of the file's name. Raise it when the file's layout or the points' format changes.
constexpr std::uint64_t kFormat = 2;

/// The file starts with a count of bytes for each rank. Their number is a prime, so that a
/// machine's ranks have one each, however the launcher deals them out.
constexpr std::size_t kRankCounts = 509;
constexpr std::size_t kLargestIndex = std::size_t{2} << 20U;
constexpr std::size_t kLargestEntry = std::size_t{1} << 20U;
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_SEAL;

/// What a job's ranks and workers have in common. Another job's images must not fill their cache,
/// nor its processes keep it.
Digest job_identity() {
  Digest job;
  for (const char* name :
       {"SLURM_JOB_ID", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}) {
    if (const char* value = std::getenv(name)) job.add_text(value);
  }
  if (job.value() == Digest().value()) job.add_number(getsid(0));
  return job;
}

/// Writing beyond `ulimit -f` would raise a signal.
bool may_grow_to(std::size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

/// A file that cannot be cut short under its mapping, or none.
Descriptor make_sealed(const std::string& label, std::size_t size) {
  Descriptor file(memfd_create(label.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool made = file && may_grow_to(size) &&
                    ftruncate(file.get(), static_cast<off_t>(size)) == 0 &&
                    fcntl(file.get(), F_ADD_SEALS, kSeals) == 0;
  return made ? std::move(file) : Descriptor();
}

bool is_sealed(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  return seals >= 0 && (seals & kSeals) == kSeals;
}

std::uint64_t checksum(SeekCache::Key key, std::string_view points) {
  return Digest().add_number(key.first).add_number(key.second).add_text(points).value();
}

}  // namespace

struct SeekCache::Memory {
  Memory(const std::string& label, std::size_t size)
      : file(label, "", [&] { return make_sealed(label, size); }, is_sealed) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
    if (pages == MAP_FAILED) return;
    index = {static_cast<SharedMap::Word*>(pages), size / sizeof(SharedMap::Word)};
    map.emplace(file.descriptor(), index.subspan(kRankCounts), size);
  }
  ~Memory() {
    if (map) munmap(index.data(), index.size_bytes());
  }

  MachineFile file;
  std::span<SharedMap::Word> index;
  std::optional<SharedMap> map;
};

SeekCache::SeekCache(std::optional<std::size_t> max_bytes) : max_bytes_(max_bytes) {}
SeekCache::~SeekCache() = default;

SeekCache::Memory* SeekCache::memory() {
  // A launcher that runs inside the first rank may set its variables after the pipe is built.
  std::call_once(opened_, [&] {
    const Digest name = job_identity().add_number(kFormat).add_number(max_bytes_.value_or(0));
    const std::size_t size = max_bytes_
                                 ? (kRankCounts + 3 + *max_bytes_ / 1024) * sizeof(SharedMap::Word)
                                 : kLargestIndex;
    memory_ =
        std::make_unique<Memory>("feedline-seek-" + name.hex(), std::min(size, kLargestIndex));
  });
  return memory_->map ? memory_.get() : nullptr;
}

SeekCache::Key SeekCache::key_of(std::string_view file) {
  const XXH128_hash_t hash = XXH3_128bits(file.data(), file.size());
  return {hash.high64, hash.low64};
}

std::optional<std::string> SeekCache::find(Key key) {
  const auto entry = memory() != nullptr ? memory_->map->find(key) : std::nullopt;
  if (!entry || entry->size < sizeof(std::uint64_t) || entry->size > kLargestEntry)
    return std::nullopt;
  std::string points(entry->size, '\0');
  if (!memory_->map->read(*entry, points.data())) return std::nullopt;
  const auto sum = number_at<std::uint64_t>(points, points.size() - sizeof(std::uint64_t));
  points.resize(points.size() - sizeof sum);
  if (sum != checksum(key, points)) return std::nullopt;
  return points;
}

void SeekCache::offer(Key key, std::string points) {
  const std::uint64_t sum = checksum(key, points);
  points.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  if (memory() == nullptr || points.size() > kLargestEntry) return;
  // The margin is for what others add meanwhile.
  if (!may_grow_to(2 * (kLargestIndex + bytes()))) return;
  if (admit(points.size() + sizeof(SharedMap::Entry))) memory_->map->put(key, points);
}

std::size_t SeekCache::bytes() { return memory() != nullptr ? memory_->map->bytes() : 0; }

bool SeekCache::admit(std::size_t bytes) { return claim(0, bytes, max_bytes_.value_or(0)); }

bool SeekCache::claim(int rank, std::size_t bytes, std::size_t limit) {
  SharedMap::Word& count = memory_->index[static_cast<std::size_t>(rank) % kRankCounts];
  for (std::uint64_t known = count; memory_->index.size_bytes() + known + bytes <= limit;) {
    if (count.compare_exchange_weak(known, known + bytes)) return true;
  }
  return false;
}

}  // namespace feedline::io
