#include "feedline/io/internal/lasting_listing.h"

#include <fcntl.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/shared_map.h"
#include "feedline/io/internal/storage_wait.h"
#include "remote/process_wide.h"

namespace feedline::io {
namespace {

struct Askers {
  std::atomic<SharedMap*> map{nullptr};
  std::atomic<int> file{-1};
  ForkSafeMutex mutex;  // guards busy
  std::map<std::uint64_t, Birthplace> busy;
};

/// The right to ask one question, among this process's threads and the processes that share its
/// map. It ends with its process, so a worker that is killed holds up no other.
class TurnToAsk {
 public:
  explicit TurnToAsk(std::uint64_t key) : key_(key) {
    std::optional<StorageWait> waiting;
    while (!try_to_take()) {
      if (!waiting) waiting.emplace();
      check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  ~TurnToAsk() {
    const std::lock_guard lock(askers_.mutex);
    set_lock(F_UNLCK);
    askers_.busy.erase(key_);
  }

  TurnToAsk(const TurnToAsk&) = delete;
  TurnToAsk& operator=(const TurnToAsk&) = delete;

 private:
  bool try_to_take() {
    const std::lock_guard lock(askers_.mutex);
    const auto other = askers_.busy.find(key_);
    if ((other != askers_.busy.end() && other->second.here()) || !set_lock(F_WRLCK)) return false;
    askers_.busy[key_] = Birthplace();
    return true;
  }

  /// False only if another process holds it. Workers inherit one open file, so a lock that belongs
  /// to that, as LockableFile's do, would not tell them apart.
  bool set_lock(short type) const noexcept {
    struct flock byte{};
    byte.l_type = type;
    byte.l_start = static_cast<off_t>(key_ >> 2U);
    byte.l_len = 1;
    return askers_.file < 0 || fcntl(askers_.file, F_SETLK, &byte) == 0 ||
           (errno != EAGAIN && errno != EACCES);
  }

  Askers& askers_ = remote::process_wide<Askers>();
  std::uint64_t key_;
};

Listing::Answer ask_for_all(std::uint64_t key, const LastingListing::Ask& ask) {
  SharedMap* const map = remote::process_wide<Askers>().map;
  const SharedMap::Key place{~std::uint64_t{0}, key};
  if (const auto entry = map != nullptr ? map->find(place) : std::nullopt) {
    std::string packed(entry->size, '\0');
    if (map->read(*entry, packed.data())) return Listing::unpack(packed);
  }
  auto answer = std::make_shared<const std::vector<FileInfo>>(ask());
  if (map != nullptr && !map->put(place, Listing::pack(*answer))) {
    throw DataError("there is no memory to share a listing with the other workers (see ulimit -f)")
        .unskippable();
  }
  return answer;
}

}  // namespace

void LastingListing::share_through(SharedMap& map, int file) {
  remote::process_wide<Askers>().file = file;
  remote::process_wide<Askers>().map = &map;
}

Listing::Answer LastingListing::once(std::string_view question, const Ask& ask) {
  const std::uint64_t key = Digest().add_text(question).value();
  if (Listing::Answer known = recall(key)) return known;
  const TurnToAsk turn(key);
  if (Listing::Answer known = recall(key)) return known;
  Listing::Answer answer = ask_for_all(key, ask);
  const std::lock_guard lock(mutex_);
  return answers_[key] = std::move(answer);
}

Listing::Answer LastingListing::recall(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find(key);
  return found == answers_.end() ? nullptr : found->second;
}

}  // namespace feedline::io
