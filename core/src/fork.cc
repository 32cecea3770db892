#include "feedline/core/internal/fork.h"

#include <fcntl.h>
#include <pthread.h>

#include <algorithm>
#include <set>
#include <thread>

namespace feedline {
namespace {

class ForkGuard {
 public:
  /// Never destroyed, as threads may still lock while the process exits.
  static ForkGuard& get() {
    static ForkGuard* const guard = [] {
      pthread_atfork([] { get().seize(); }, [] { get().release(); }, [] { get().start_child(); });
      return new ForkGuard;
    }();
    return *guard;
  }

  void add(std::mutex& mutex) {
    const std::lock_guard lock(mutex_);
    all_.insert(&mutex);
  }

  void remove(std::mutex& mutex) {
    const std::lock_guard lock(mutex_);
    all_.erase(&mutex);
  }

  void add(int descriptor) {
    const std::lock_guard lock(mutex_);
    kept_.insert(descriptor);
  }

  void remove(int descriptor) {
    const std::lock_guard lock(mutex_);
    kept_.erase(descriptor);
  }

 private:
  /// Locks all the mutexes or none, since a thread that holds one may be about to lock another.
  void seize() {
    for (;; std::this_thread::yield()) {
      mutex_.lock();
      const auto busy = std::ranges::find_if_not(all_, &std::mutex::try_lock);
      if (busy == all_.end()) return;
      std::for_each(all_.begin(), busy, [](std::mutex* taken) { taken->unlock(); });
      mutex_.unlock();
    }
  }

  void release() {
    for (std::mutex* taken : all_) taken->unlock();
    mutex_.unlock();
  }

  /// The descriptors stay open, on /dev/null, since objects in the child still refer to them.
  void start_child() {
    if (const int nothing = kept_.empty() ? -1 : open("/dev/null", O_RDWR); nothing >= 0) {
      for (const int descriptor : kept_) dup3(nothing, descriptor, O_CLOEXEC);
      close(nothing);
    }
    kept_.clear();
    release();
  }

  std::mutex mutex_;  // guards the rest
  std::set<std::mutex*> all_;
  std::set<int> kept_;
};

}  // namespace

ForkSafeMutex::ForkSafeMutex() { ForkGuard::get().add(mutex_); }
ForkSafeMutex::~ForkSafeMutex() { ForkGuard::get().remove(mutex_); }

KeptFromChildren::KeptFromChildren(int descriptor) : descriptor_(descriptor) {
  ForkGuard::get().add(descriptor_);
}

KeptFromChildren::~KeptFromChildren() { ForkGuard::get().remove(descriptor_); }

}  // namespace feedline
