#include "threads/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <mutex>
#include <thread>

#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/storage_wait.h"

namespace feedline::threads {
namespace {

/// Counts the threads that are in `compute` at once.
struct Computing {
  void compute() {
    const int count = ++now;
    for (int seen = most; seen < count;) most.compare_exchange_weak(seen, count);
    std::this_thread::yield();
    --now;
  }

  std::atomic<int> now{0};
  std::atomic<int> most{0};
};

TEST(ThreadPool, WorkThatWaitsForStorageMakesWayAndNoMoreThanItsSizeCompute) {
  constexpr int kWorks = 24;
  Computing computing;
  std::latch all_waiting(kWorks);
  std::atomic<int> done{0};
  {
    ThreadPool pool(2);
    for (int i = 0; i < kWorks; ++i) {
      pool.post([&] {
        for (int round = 0; round < 20; ++round) {
          computing.compute();
          const io::StorageWait waiting;
          if (round == 0) all_waiting.arrive_and_wait();
        }
        ++done;
      });
    }
  }
  EXPECT_EQ(done, kWorks);
  EXPECT_LE(computing.most, 2);
}

TEST(ThreadPool, HelpersReadForItsWorkWhileOtherWorkComputes) {
  constexpr std::size_t kWorks = 4;
  constexpr std::size_t kItems = 8;
  std::latch all_waiting(kWorks * kItems);
  std::atomic<std::size_t> sum{0};
  {
    ThreadPool pool(1);
    for (std::size_t i = 0; i < kWorks; ++i) {
      pool.post([&] {
        io::call_overlapped(kItems, [&](std::size_t item) {
          const io::StorageWait waiting;
          all_waiting.arrive_and_wait();
          sum += item;
        });
      });
    }
  }
  EXPECT_EQ(sum, kWorks * kItems * (kItems - 1) / 2);
}

TEST(ThreadPool, WorkThatHoldsALockAcrossAWaitDoesNotHang) {
  std::mutex mutex;
  std::latch second_has_the_core(1);
  int done = 0;
  {
    ThreadPool pool(1);
    pool.post([&] {
      const std::lock_guard lock(mutex);
      const io::StorageWait waiting;
      second_has_the_core.wait();
      ++done;
    });
    pool.post([&] {
      second_has_the_core.count_down();
      const std::lock_guard lock(mutex);
      ++done;
    });
  }
  EXPECT_EQ(done, 2);
}

}  // namespace
}  // namespace feedline::threads
