#include "feedline/io/internal/seek_cache.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <thread>

#include "feedline/io/internal/descriptor.h"
#include "io/images/jpeg_pixels.h"
#include "support/jpeg_files.h"

namespace feedline::io {
namespace {

/// About `bytes`, but a size that no other process of the tests has, and so a cache of its own.
std::size_t own_size(std::size_t bytes) { return bytes + getpid() % 1000; }

Descriptor cache_file() {
  for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::filesystem::read_symlink(link).native().starts_with("/memfd:feedline-seek")) {
      return Descriptor(open(link.path().c_str(), O_RDWR));
    }
  }
  return {};
}

TEST(SeekCache, ChangesNoPixelAndStaysWithinItsLimit) {
  const std::size_t limit = own_size(40'000);
  SeekCache cache(limit);
  Rng rng(4);
  for (int number = 0; number < 200; ++number) {
    const JpegRecipe recipe = random_recipe(rng, 300);
    const std::string file = make_jpeg(recipe, rng());
    for (int epoch = 0; epoch < 4; ++epoch) {
      const std::size_t before = cache.bytes();
      const Region region = random_region(rng, recipe.height, recipe.width);
      ASSERT_TRUE(jpeg_pixels(file, region, true, &cache) ==
                  jpeg_pixels(file, region, false).value())
          << "file " << number;
      ASSERT_TRUE(epoch == 0 || cache.bytes() == before);
    }
  }
  const auto size = static_cast<std::size_t>(lseek(cache_file().get(), 0, SEEK_END));
  EXPECT_LE(size, limit);
  EXPECT_GT(size, limit * 9 / 10);
}

TEST(SeekCache, FillsAnyLimitToTheByte) {
  for (std::size_t limit = own_size(6'000), step = 0; step < 8; limit += 128, ++step) {
    SeekCache cache(limit);
    for (std::uint64_t size = 4'000; size > 0; --size) cache.offer({0, 0}, std::string(size, 'x'));
    EXPECT_EQ(lseek(cache_file().get(), 0, SEEK_END), limit);
  }
}

TEST(SeekCache, HitsInProportionWhenItIsFull) {
  SeekCache cache(own_size(300'000));
  constexpr std::uint64_t kKeys = 1009;
  std::vector<int> hits;
  for (const std::uint64_t stride : {1, 200, 577}) {
    hits.push_back(0);
    for (std::uint64_t i = 0; i < kKeys; ++i) {
      const SeekCache::Key key(0, i * stride % kKeys);
      hits.back() += cache.find(key) ? 1 : 0;
      if (!cache.find(key)) cache.offer(key, std::string(1000, 'x'));
    }
  }
  EXPECT_GT(hits[1], 270);
  EXPECT_EQ(hits, (std::vector{0, hits[1], hits[1]}));
}

TEST(SeekCache, IsFoundWhileAnyHolderLivesAndGoesWithTheLast) {
  const std::size_t size = own_size(100'000);
  auto first = std::make_unique<SeekCache>(size);
  first->offer({1, 2}, "points");
  auto second = std::make_unique<SeekCache>(size);
  EXPECT_EQ(second->find({1, 2}), "points");
  first.reset();
  EXPECT_EQ(SeekCache(size).find({1, 2}), "points");
  EXPECT_EQ(SeekCache(size).find({2, 2}), std::nullopt);
  EXPECT_EQ(SeekCache(size + 1).find({1, 2}), std::nullopt);
  second.reset();
  EXPECT_FALSE(cache_file());
  EXPECT_EQ(SeekCache(size).find({1, 2}), std::nullopt);
}

TEST(SeekCache, KeepsOnlyWholeEntriesOfAProcessThatIsKilled) {
  const auto points_of = [](std::uint64_t i) { return std::string(i % 999, static_cast<char>(i)); };
  SeekCache cache(own_size(std::size_t{1} << 30U));
  for (std::uint64_t round = 0; round < 20; ++round) {
    const std::size_t before = cache.bytes();
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      for (std::uint64_t i = 0;; ++i) cache.offer({round, i}, points_of(i));
    }
    while (cache.bytes() < before + 10'000) std::this_thread::yield();
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    std::uint64_t kept = 0;
    for (; cache.find({round, kept}); ++kept) ASSERT_EQ(cache.find({round, kept}), points_of(kept));
    EXPECT_GT(kept, 10U);
    cache.offer({round, kept}, "again");
    EXPECT_EQ(cache.find({round, kept}), "again");
  }
}

TEST(SeekCache, IgnoresDamagedEntriesAndThoseOfAnotherShape) {
  const std::string file = make_jpeg({.height = 100, .width = 400});
  const std::string other = make_jpeg({.height = 200, .width = 400});
  const Region region{40, 250, 50, 100};
  const auto expected = jpeg_pixels(file, region, false);
  SeekCache cache(own_size(1'000'000));
  jpeg_pixels(other, region, true, &cache);
  cache.offer(SeekCache::key_of(file), cache.find(SeekCache::key_of(other)).value());
  EXPECT_TRUE(jpeg_pixels(file, region, true, &cache) == expected);

  const Descriptor memory = cache_file();
  EXPECT_NE(ftruncate(memory.get(), 0), 0);
  Rng rng(5);
  const std::size_t before = cache.bytes();
  for (int round = 0; round < 200; ++round) {
    // The newest entry is the file's.
    const off_t at = lseek(memory.get(), 0, SEEK_END) - 1 - static_cast<off_t>(rng.below(300));
    const auto byte = static_cast<char>(rng());
    ASSERT_EQ(pwrite(memory.get(), &byte, 1, at), 1);
    ASSERT_TRUE(jpeg_pixels(file, region, true, &cache) == expected) << round;
  }
  EXPECT_GT(cache.bytes(), before + 100 * 200);
}

}  // namespace
}  // namespace feedline::io
