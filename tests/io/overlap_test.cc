#include "feedline/io/internal/overlap.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <future>
#include <latch>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "feedline/io/internal/interrupt.h"
#include "files/volume.h"

namespace feedline::io {
namespace {

std::vector<std::size_t> numbers_below(std::size_t count) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(4)); }

TEST(Overlap, ItemsThatNeverWaitAreReadByTheLoopItself) {
  const auto readers =
      read_overlapped(numbers_below(300), [](std::size_t) { return std::this_thread::get_id(); });
  EXPECT_EQ(readers, std::vector(300, std::this_thread::get_id()));
}

TEST(Overlap, ItemsWaitSideBySideAndComeInOrder) {
  constexpr std::size_t kTogether = 32;
  std::latch together(kTogether);
  std::atomic<std::size_t> reads{0};
  const auto numbers = numbers_below(1000);
  const auto read = [&](std::size_t number) {
    ++reads;
    if (number >= kTogether && number % 7 != 0) return number;
    const StorageWait waiting;
    if (number < kTogether) together.arrive_and_wait();
    return number;
  };
  EXPECT_EQ(read_overlapped(numbers, read), numbers);
  EXPECT_EQ(reads, numbers.size());
}

TEST(Overlap, TheFirstItemsErrorIsThrownAndLaterItemsAreInterrupted) {
  std::latch later_has_failed(1);
  const auto read = [&](std::size_t number) {
    const StorageWait waiting;
    if (number == 0) return number;
    if (number == 1) later_has_failed.wait();
    if (number == 2) later_has_failed.count_down();
    if (number <= 2) throw std::runtime_error(std::to_string(number));
    for (;; nap()) check_interrupt();
  };
  try {
    read_overlapped(numbers_below(8), read);
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "1");
  }
}

TEST(Overlap, AnIdleHelperEndsAndAnotherTakesTheNextJob) {
  Helpers helpers;
  for (int round = 0; round < 2; ++round) {
    std::promise<pid_t> thread;
    ASSERT_TRUE(helpers.start([&] { thread.set_value(gettid()); }));
    const std::string task = "/proc/self/task/" + std::to_string(thread.get_future().get());
    for (int naps = 0; naps < 10'000 && std::filesystem::exists(task); ++naps) nap();
    ASSERT_FALSE(std::filesystem::exists(task));
  }
}

TEST(Overlap, HelpersReadNoFurtherAheadThanTheRoom) {
  Helpers helpers;
  const Helpers::Scope helped(helpers);
  std::atomic<std::size_t> filled{0};
  const auto read = [&](std::size_t /*index*/) {
    const StorageWait waiting;
    expect_bytes(10);
    ++filled;
    return std::any(true);
  };
  Overlap overlap({.count = 20, .read = read, .room = 35});
  for (std::size_t i = 0; i < 20; ++i) {
    if (!overlap.take(i).has_value()) read(i);
    nap();
    EXPECT_LE(filled, i + 1 + 3);
  }
  EXPECT_EQ(filled, 20);
}

TEST(Volume, LearnsWhichKindOfCallSleepsAndForgetsIt) {
  const Volume volume("/a-slow/disk/file");
  const auto sleep = [] {
    nap();
    errno = ESTALE;
    return -1;
  };
  for (int i = 0; i < 10; ++i) volume(FileCall::kOpen, sleep);
  EXPECT_EQ(errno, ESTALE);
  EXPECT_TRUE(Volume("/a-slow/disk/other/file").is_slow(FileCall::kOpen));
  EXPECT_FALSE(volume.is_slow(FileCall::kRead));
  for (int i = 0; i < 100; ++i) volume(FileCall::kOpen, [] { return 0; });
  EXPECT_FALSE(volume.is_slow(FileCall::kOpen));
}

TEST(Volume, ACallThatOnlyComputesIsNotSlow) {
  const Volume volume("/a-busy/disk/file");
  const auto spin = [] {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(4);
    while (std::chrono::steady_clock::now() < end) {
    }
    return 0;
  };
  for (int i = 0; i < 10; ++i) volume(FileCall::kRead, spin);
  EXPECT_FALSE(volume.is_slow(FileCall::kRead));
}

}  // namespace
}  // namespace feedline::io
