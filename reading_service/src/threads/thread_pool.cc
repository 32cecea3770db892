#include "threads/thread_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/helpers.h"
#include "feedline/io/internal/storage_wait.h"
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

/// If no core changes hands for this long, the threads that have them may be waiting for a lock
/// that one without a core holds. So one of those goes on without.
constexpr std::chrono::seconds kLongestStandstill{2};

/// Storage that was slow only at first, as for files that are then mapped, leaves no trace after
/// this.
constexpr std::uint64_t kTurnsAfterLending = 256;

thread_local const void* served_here = nullptr;
/// The turn in which this thread began its work.
thread_local std::uint64_t work_began = 0;

}  // namespace

/// The queue is ours so that we choose the order. oneTBB only supplies the threads. Plain ones
/// stand in for those that wait for storage, and for all in a forked process.
///
/// A server is a thread that runs queued work, or is on its way to. Each has one of `cores`, unless
/// it has lent that. A free core goes to queued work before a server that wants its own back, since
/// that work may have to wait for storage too, and the sooner it starts the better.
struct ThreadPool::Impl final : io::Core {
  using Lock = std::unique_lock<std::mutex>;

  /// A server whose wait for storage is over.
  struct Returned {
    std::condition_variable given;
    bool has_core = false;
  };

  struct Plain {
    std::thread thread;
    std::condition_variable needed;
    bool called = false;
  };

  Impl(std::size_t size, bool strict)
      : cores(size),
        slack(strict ? 0 : std::max<std::size_t>(size / 4, 2)),
        most_plain(size + io::most_waiting_threads() / 2) {}

  /// How many may compute now. The kernel often wakes a thread on another processor than the one
  /// that has just come free, which stays idle unless there are threads to spare.
  std::size_t limit() const { return cores + (servers > computing ? slack : 0); }

  void serve(Lock& lock) {
    // It would otherwise have the name of the thread that happened to start it.
    [[maybe_unused]] thread_local const int named =
        pthread_setname_np(pthread_self(), "feedline-pool");
    const Core::Scope own_core(*this);
    const io::Helpers::Scope helped(helpers);
    served_here = this;
    while (!queue.empty() && computing <= limit()) {
      std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      work_began = ++turns;
      const Unlocked unlocked(lock);
      std::exchange(work, nullptr)();
    }
    served_here = nullptr;
    --computing;
    --servers;
    give_back_core();
    if (servers == 0) drained.notify_all();
  }

  void add_plain_thread() {
    idle.reserve(most_plain);
    Plain& self = plain.emplace_back();
    try {
      self.thread = std::thread([this, &self] {
        Lock lock(mutex);
        for (;;) {
          self.needed.wait(lock, [&] { return self.called || closed; });
          if (!std::exchange(self.called, false)) return;
          serve(lock);
          idle.push_back(&self);
        }
      });
    } catch (...) {
      plain.pop_back();
      throw;
    }
    idle.push_back(&self);
  }

  bool find_idle_thread() noexcept {
    try {
      if (idle.empty() && plain.size() < most_plain) add_plain_thread();
    } catch (const std::exception&) {
      most_plain = plain.size();
    }
    return !idle.empty();
  }

  /// Starts a server and unlocks, if there is work, a free core and a thread.
  bool add_server(Lock& lock) {
    if (queue.empty() || computing >= limit()) return false;
    // oneTBB's threads spin when they run out of work, which happens often while some are lent.
    const bool lending = turns < last_lent + kTurnsAfterLending;
    const bool from_arena = arena && (idle.empty() || !lending) && in_arena < cores;
    if (!from_arena && !find_idle_thread()) return false;
    ++servers;
    ++computing;
    if (!from_arena) {
      Plain& thread = *idle.back();
      idle.pop_back();
      thread.called = true;
      lock.unlock();
      thread.needed.notify_one();
      return true;
    }
    ++in_arena;
    lock.unlock();
    handed_over.store(true, std::memory_order_release);
    arena->enqueue([this] {
      if (!handed_over.load(std::memory_order_acquire)) return;
      Lock held(mutex);
      serve(held);
      --in_arena;
    });
    return true;
  }

  /// Gives a free core to the returned server with the oldest work, if there are both.
  void give_back_core() {
    if (computing >= limit() || returned.empty()) return;
    Returned& oldest = *returned.extract(returned.begin()).mapped();
    ++computing;
    ++turns;
    oldest.has_core = true;
    oldest.given.notify_one();
  }

  void lend() noexcept override {
    Lock lock(mutex);
    --computing;
    last_lent = turns;
    if (!add_server(lock)) give_back_core();
  }

  void take_back() noexcept override {
    Returned self;
    Lock lock(mutex);
    returned.emplace(work_began, &self);
    give_back_core();
    while (!self.has_core) {
      const std::uint64_t seen = turns;
      self.given.wait_for(lock, kLongestStandstill, [&] { return self.has_core; });
      if (turns != seen) continue;
      returned.erase(work_began);
      ++computing;
      ++turns;
      return;
    }
  }

  const std::size_t cores;
  const std::size_t slack;
  io::Helpers helpers;
  std::optional<tbb::task_arena> arena;
  /// Repeats the ordering that `enqueue` gives, which TSan cannot see inside oneTBB.
  std::atomic<bool> handed_over{false};

  std::mutex mutex;  // guards the rest
  std::deque<std::function<void()>> queue;
  std::size_t servers = 0;
  std::size_t computing = 0;
  std::size_t in_arena = 0;
  std::size_t beside = 0;
  std::condition_variable drained;
  /// How often work has begun or got its core back.
  std::uint64_t turns = 0;
  std::uint64_t last_lent = 0;
  std::map<std::uint64_t, Returned*> returned;

  std::list<Plain> plain;
  std::size_t most_plain;
  std::vector<Plain*> idle;  // the last one has the warmest memory
  bool closed = false;
};

ThreadPool::ThreadPool(std::size_t size, bool strict)
    : size_(size), impl_(std::make_unique<Impl>(size, strict)) {
  keep_heaps_from_shrinking();
  if (size == 0) return;
  if (kTbbProcess.here()) {
    reserve_workers(static_cast<std::ptrdiff_t>(size));
    impl_->arena.emplace(static_cast<int>(size), 0);
    impl_->arena->initialize();
    return;
  }
  const std::lock_guard lock(impl_->mutex);
  for (std::size_t i = 0; i < size; ++i) impl_->add_plain_thread();
}

ThreadPool::~ThreadPool() {
  {
    std::unique_lock lock(impl_->mutex);
    impl_->drained.wait(lock, [&] { return impl_->servers == 0 && impl_->beside == 0; });
    impl_->closed = true;
  }
  for (Impl::Plain& plain : impl_->plain) plain.needed.notify_one();
  for (Impl::Plain& plain : impl_->plain) plain.thread.join();
  if (impl_->arena) {
    impl_->arena.reset();
    reserve_workers(-static_cast<std::ptrdiff_t>(size_));
  }
}

void ThreadPool::post(std::function<void()> work, bool is_urgent) {
  if (size_ == 0) return work();
  std::unique_lock lock(impl_->mutex);
  auto& queue = impl_->queue;
  queue.insert(is_urgent || served_here == impl_.get() ? queue.begin() : queue.end(),
               std::move(work));
  impl_->add_server(lock);
}

bool ThreadPool::start_beside(std::function<void()> work) {
  const auto count_off = [&pool = *impl_] {
    const std::lock_guard lock(pool.mutex);
    if (--pool.beside == 0) pool.drained.notify_all();
  };
  {
    const std::lock_guard lock(impl_->mutex);
    ++impl_->beside;
  }
  const bool started = impl_->helpers.start([count_off, work = std::move(work)] {
    work();
    count_off();
  });
  if (!started) count_off();
  return started;
}

}  // namespace feedline::threads
