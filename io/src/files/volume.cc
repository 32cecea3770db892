#include "files/volume.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <functional>

// Each kind of call on a volume has a score, in nanoseconds: what such calls have slept, less a
// fixed amount for each call. At 0, a call reads only the kernel's tick, which costs a load or two.
// One that spans a tick has the next few measured properly. Those count only if the thread has
// slept, since a call is also long if it copies much, or if the thread loses its processor.

namespace feedline::io {
namespace {

constexpr std::size_t kVolumes = 61;
constexpr std::size_t kFileCalls = static_cast<std::size_t>(FileCall::kClose) + 1;

constexpr std::int64_t kScorePerCall = 100'000;
constexpr std::int64_t kSuspectScore = 8 * kScorePerCall;
/// One long call is not enough for `kSlowScore`, and two are.
constexpr std::int64_t kLongestCounted = 32 * kScorePerCall;
constexpr std::int64_t kSlowScore = 48 * kScorePerCall;
constexpr std::int64_t kHighestScore = 96 * kScorePerCall;

/// Threads may overwrite each other's updates, which only delays the verdict.
std::array<std::atomic<std::int64_t>, kVolumes * kFileCalls> call_scores{};

std::int64_t nanoseconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::int64_t sleeps_so_far() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

std::string_view first_folders(std::string_view path) {
  const std::size_t end = path.find('/', path.find('/', 1) + 1);
  return path.substr(0, std::min(end, path.rfind('/')));
}

}  // namespace

Volume::Volume(std::string_view path) noexcept
    : number_(std::hash<std::string_view>()(first_folders(path)) % kVolumes) {}

std::size_t Volume::place_of(FileCall kind) const noexcept {
  return number_ * kFileCalls + static_cast<std::size_t>(kind);
}

bool Volume::is_slow(FileCall kind) const noexcept {
  return call_scores[place_of(kind)].load(std::memory_order_relaxed) > kSlowScore;
}

Volume::Watch::Watch(Volume volume, FileCall kind) noexcept : place_(volume.place_of(kind)) {
  const std::int64_t score = call_scores[place_].load(std::memory_order_relaxed);
  if (score > kSlowScore) wait_.emplace();
  if (score > 0) sleeps_ = sleeps_so_far();
  start_ = nanoseconds_on(sleeps_ ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE);
}

Volume::Watch::~Watch() {
  const std::int64_t took =
      nanoseconds_on(sleeps_ ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE) - start_;
  if (!sleeps_ && took == 0) return;
  const bool slept = sleeps_ && took > kScorePerCall / 2 && sleeps_so_far() != *sleeps_;
  const std::int64_t change = (slept ? std::min(took, kLongestCounted) : 0) - kScorePerCall;
  std::atomic<std::int64_t>& score = call_scores[place_];
  const std::int64_t before = score.load(std::memory_order_relaxed);
  score.store(sleeps_ ? std::clamp<std::int64_t>(before + change, 0, kHighestScore)
                      : std::max(before, kSuspectScore),
              std::memory_order_relaxed);
}

}  // namespace feedline::io
