#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace feedline::threads {

/// One loader's own threads. The work that they run must never wait for other work in the pool.
/// It may wait for storage, in an `io::Stall`: another thread then computes in its place.
class ThreadPool {
 public:
  /// `size` threads compute at a time. With no threads, `post` runs the work itself.
  /// Unless `strict`, a few more compute while some wait for storage.
  explicit ThreadPool(std::size_t size, bool strict = true);

  /// Waits for all that was posted.
  ~ThreadPool();

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  std::size_t size() const noexcept { return size_; }

  /// Work starts in the order it came, except that what the pool's own threads post goes first: it
  /// continues something that is older, and whose data is in the cache. So does what `is_urgent`.
  /// `work` must not throw. Thread-safe.
  void post(std::function<void()> work, bool is_urgent = false);

  /// Starts `work`, which mostly waits, at once on a thread that needs no core. Returns false if
  /// there is none to be had. `work` must not throw. Thread-safe.
  bool start_beside(std::function<void()> work);

 private:
  struct Impl;
  std::size_t size_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace feedline::threads
