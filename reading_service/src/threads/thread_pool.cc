#include "threads/thread_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "feedline/core/internal/fork.h"
#include "threads/unlocked.h"

namespace feedline::threads {
namespace {

/// oneTBB does not survive `fork`, whoever has used it, so only the process that loaded it may.
const Birthplace kTbbProcess;

/// oneTBB offers one worker fewer than there are cores, to all arenas together. This raises the
/// limit to what the live pools need, so that a loader that waits for a disk starves no other.
void reserve_workers(std::ptrdiff_t change) {
  struct Reservations {
    std::mutex mutex;  // guards the rest
    std::ptrdiff_t workers = 0;
    std::unique_ptr<tbb::global_control> limit;
  };
  static auto* const all = new Reservations;
  const std::lock_guard lock(all->mutex);
  all->workers += change;
  // The lowest limit in the process wins, so ours must not outlast its need.
  if (all->workers == 0) return all->limit.reset();
  const auto wanted = std::max<std::ptrdiff_t>(all->workers + 1, tbb::info::default_concurrency());
  all->limit = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                                     static_cast<std::size_t>(wanted));
}

/// glibc hands the free end of a heap back to the kernel once it exceeds twice the largest mapped
/// block that was freed so far, or 128 KiB. A task's lists are larger, so each task would pay for
/// fresh pages, unless the process has happened to free a large block, as here.
void keep_heaps_from_shrinking() {
  void* volatile block = std::malloc(std::size_t{4} << 20U);
  std::free(block);
}

thread_local const void* served_here = nullptr;

}  // namespace

/// The queue is ours so that we choose the order. oneTBB only supplies the threads,
/// and plain ones stand in for it in a forked process.
struct ThreadPool::Impl {
  /// Runs queued work until there is none, or, for a plain thread, until the pool closes.
  void serve(bool stays) {
    // It would otherwise have the name of the thread that happened to start it.
    [[maybe_unused]] thread_local const int named =
        pthread_setname_np(pthread_self(), "feedline-pool");
    served_here = this;
    std::unique_lock lock(mutex);
    for (;;) {
      if (stays) changed.wait(lock, [&] { return !queue.empty() || closing; });
      if (queue.empty()) break;
      std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      const Unlocked unlocked(lock);
      std::exchange(work, nullptr)();
    }
    served_here = nullptr;
    --servers;
    if (closing) changed.notify_all();
  }

  std::optional<tbb::task_arena> arena;
  std::vector<std::thread> plain;
  /// Repeats the ordering that `enqueue` gives, which TSan cannot see inside oneTBB.
  std::atomic<bool> handed_over{false};

  std::mutex mutex;  // guards the rest
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;
  std::size_t servers = 0;
  bool closing = false;
};

ThreadPool::ThreadPool(std::size_t size) : size_(size), impl_(std::make_unique<Impl>()) {
  keep_heaps_from_shrinking();
  if (size == 0) return;
  if (kTbbProcess.here()) {
    reserve_workers(static_cast<std::ptrdiff_t>(size));
    impl_->arena.emplace(static_cast<int>(size), 0);
    impl_->arena->initialize();
    return;
  }
  impl_->servers = size;
  for (std::size_t i = 0; i < size; ++i) impl_->plain.emplace_back([this] { impl_->serve(true); });
}

ThreadPool::~ThreadPool() {
  {
    std::unique_lock lock(impl_->mutex);
    impl_->closing = true;
    impl_->changed.notify_all();
    impl_->changed.wait(lock, [&] { return impl_->servers == 0; });
  }
  for (std::thread& thread : impl_->plain) thread.join();
  if (impl_->arena) {
    impl_->arena.reset();
    reserve_workers(-static_cast<std::ptrdiff_t>(size_));
  }
}

void ThreadPool::post(std::function<void()> work) {
  if (size_ == 0) return work();
  {
    const std::lock_guard lock(impl_->mutex);
    auto& queue = impl_->queue;
    queue.insert(served_here == impl_.get() ? queue.begin() : queue.end(), std::move(work));
    if (!impl_->arena) return impl_->changed.notify_one();
    if (impl_->servers == size_) return;
    ++impl_->servers;
  }
  impl_->handed_over.store(true, std::memory_order_release);
  impl_->arena->enqueue([impl = impl_.get()] {
    if (impl->handed_over.load(std::memory_order_acquire)) impl->serve(false);
  });
}

}  // namespace feedline::threads
