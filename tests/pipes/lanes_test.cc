// How streams of files are dealt to lanes, on a format that counts what it reads.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <set>

#include "feedline/core/random.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/file_stream.h"
#include "support/jobs.h"
#include "support/scratch_folder.h"

namespace feedline {
namespace {

using Sizes = std::vector<std::uint64_t>;
using Numbers = std::vector<std::int64_t>;

struct Work {
  std::atomic<std::uint64_t> found{0};
  std::atomic<std::uint64_t> parsed{0};
};

/// Yields consecutive numbers. Like a compressed file, it can seek only by reading, unless it has
/// parts.
class NumberReader final : public io::RecordReader {
 public:
  NumberReader(std::shared_ptr<Work> work, std::uint64_t first, std::uint64_t size, bool jumps)
      : work_(std::move(work)), first_(first), size_(size), jumps_(jumps) {}

  void seek(io::RecordPosition mark) override {
    count_ = mark.count;
    work_->found += jumps_ ? 0 : count_;
  }

  std::optional<io::Record> next() override {
    if (count_ == size_) return std::nullopt;
    ++work_->found;
    ++count_;
    return io::Record{.number = count_, .end = {.count = count_}};
  }

  std::string place() const override { return {}; }

  Value parse(const io::Record& record) const override {
    ++work_->parsed;
    return first_ + record.number - 1;
  }

 private:
  std::shared_ptr<Work> work_;
  std::uint64_t first_;
  std::uint64_t size_;
  bool jumps_;
  std::uint64_t count_ = 0;
};

std::uint64_t sum_of(const Sizes& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

Numbers sorted(Numbers numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

Numbers numbers_below(std::uint64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Numbers numbers_in(DataLoader& loader) {
  Numbers numbers;
  for (const Value& batch : loader) {
    for (const Value& number : batch.as_list()) numbers.push_back(number.as_int());
  }
  return numbers;
}

/// One rank's loader, without communication.
DataLoader seated(const Pipe& pipe, int rank, int world) {
  return DataLoader(pipe, {.reading_service = SequentialReadingService(
                               {DistributedReadingService({.rank = rank, .world_size = world}),
                                InProcessReadingService(0)}),
                           .uneven = Uneven::kAllow});
}

class FileLanes : public ::testing::Test {
 protected:
  /// Files of `sizes` records. With `part`, they have parts of that many.
  Pipe files(const Sizes& sizes, std::uint64_t part = 0) {
    std::vector<std::string> paths;
    Sizes firsts(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), firsts.begin(), std::uint64_t{0});
    engine::FileFormat format{.name = "Numbers", .unit = "number", .open = nullptr};
    for (const std::uint64_t size : sizes) {
      paths.push_back(folder_.write(std::to_string(made_++), std::string(size * 100, 'x')));
      if (part == 0) continue;
      format.parts.emplace_back(Sizes(size / part, part))->push_back(size % part);
    }
    format.open = [=, work = work](const io::FileInfo&, std::uint32_t file) {
      return std::make_unique<NumberReader>(work, firsts[file], sizes[file], part > 0);
    };
    return engine::file_stream(io::find_files(paths), std::move(format));
  }

  std::shared_ptr<Work> work = std::make_shared<Work>();

 private:
  testing::ScratchFolder folder_;
  int made_ = 0;
};

TEST_F(FileLanes, AreEqualAndHoldEachRecordOnceWhateverTheFiles) {
  Rng rng(1);
  for (int round = 0; round < 30; ++round) {
    Sizes sizes(2 + rng.below(12));
    for (std::uint64_t& size : sizes) size = rng.below(4) == 0 ? rng.below(3) : rng.below(500);
    const std::uint64_t part = round % 2 == 0 ? 0 : 1 + rng.below(200);
    const int lanes = 1 + static_cast<int>(rng.below(9));
    const Pipe source = files(sizes, part);
    const Pipe pipe =
        (round % 3 == 0 ? source : source.shuffle({.buffer_size = 7})).sharding_filter().batch(5);
    Numbers all;
    const double share = static_cast<double>(sum_of(sizes)) / lanes;
    for (int rank = 0; rank < lanes; ++rank) {
      DataLoader loader = seated(pipe, rank, lanes);
      const Numbers own = numbers_in(loader);
      EXPECT_NEAR(own.size(), share, part > 0 ? 0.99 : 5 + share / 100) << round;
      if (part > 0) {
        EXPECT_EQ(loader.size(), (own.size() + 4) / 5) << round;
      }
      all.insert(all.end(), own.begin(), own.end());
    }
    EXPECT_EQ(sorted(all), numbers_below(sum_of(sizes))) << round;
  }
}

TEST_F(FileLanes, OfOneProcessReadEachRecordOnce) {
  const std::vector<std::pair<Pipe, int>> cases{
      {files(Sizes(12, 400)).shuffle({.buffer_size = 20}), 48},
      {files({3000, 100, 1700}), 100},
      {files({4800}, 700).shuffle({.buffer_size = 20}), 64},
      {files({4800}).shuffle({.buffer_size = 20}), 1024},
      {files({2000}).concat({files({2800})}), 48}};
  for (const auto& [source, lanes] : cases) {
    work->found = work->parsed = 0;
    DataLoader loader(source.sharding_filter({.lanes = lanes}).cycle(2).batch(64),
                      {.reading_service = InProcessReadingService(0)});
    EXPECT_EQ(numbers_in(loader).size(), 9600U);
    EXPECT_EQ(work->found, 9600U) << lanes;
    EXPECT_EQ(work->parsed, 9600U) << lanes;
  }
}

TEST_F(FileLanes, ThatShareAFileFallToOneRank) {
  const Pipe pipe =
      files(Sizes(12, 200)).shuffle({.buffer_size = 5}).sharding_filter({.lanes = 48}).batch(16);
  for (const int world : {2, 3, 4, 6, 12}) {
    work->found = 0;
    DataLoader loader = seated(pipe, 1, world);
    EXPECT_EQ(numbers_in(loader).size(), 2400U / world);
    EXPECT_EQ(work->found, 2400U / world);
  }
}

TEST_F(FileLanes, OfOtherRanksAreNotParsed) {
  DataLoader loader = seated(files({1000, 1000}).sharding_filter().batch(16), 0, 8);
  const std::size_t own = numbers_in(loader).size();
  EXPECT_EQ(work->found, 1000U);
  EXPECT_EQ(work->parsed, own);
}

TEST_F(FileLanes, ThatFallFarBehindGetOneMoreReaderInPlaceOfMemory) {
  for (const Sizes& sizes : {Sizes{40000}, Sizes{40000, 1}}) {
    const Pipe source = files(sizes).sharding_filter({.lanes = 4});
    DataLoader lane = seated(source.batch(100), 0, 4);
    const Numbers first = sorted(numbers_in(lane));
    const Pipe pipe =
        source
            .filter([&](const Value& n) { return !std::ranges::binary_search(first, n.as_int()); })
            .batch(100);
    std::vector<Numbers> epochs;
    for (const std::uint64_t readers : {1, 2}) {
      work->found = 0;
      DataLoader loader(pipe, {.reading_service = InProcessReadingService(0),
                               .memory_limit = readers == 1 ? 1 << 30 : 4 << 20});
      epochs.push_back(numbers_in(loader));
      EXPECT_EQ(work->found / 1000, readers * 40);
    }
    EXPECT_EQ(epochs[0], epochs[1]);
  }
}

TEST_F(FileLanes, ResumeWithOneReaderForEachFile) {
  const Pipe pipe = files(Sizes(3, 2000)).sharding_filter({.lanes = 48}).batch(50);
  DataLoader first(pipe, {.reading_service = InProcessReadingService(0)});
  auto step = first.begin();
  for (int i = 1; i < 70; ++i) ++step;
  const Value state = first.state_dict();

  work->found = 0;
  DataLoader second(pipe, {.reading_service = InProcessReadingService(0)});
  second.load_state_dict(state);
  EXPECT_EQ(numbers_in(second).size(), 2500U);
  EXPECT_EQ(work->found, 6000U);
}

TEST_F(FileLanes, GiveTheSameStepsOnAnyWorldSizeAfterAnyResume) {
  constexpr int kStep = 12;
  Rng rng(2);
  for (int round = 0; round < 16; ++round) {
    Sizes sizes(1 + rng.below(7));
    for (std::uint64_t& size : sizes) size = 1 + rng.below(400);
    const Pipe source = files(sizes, round % 2 == 0 ? 0 : 1 + rng.below(60));
    const Pipe sharded = (round % 4 < 2 ? source.shuffle({.buffer_size = 9}) : source)
                             .cycle()
                             .sharding_filter({.lanes = 2 + static_cast<int>(rng.below(11))})
                             .filter([](const Value& n) { return scramble(n.as_int()) % 4 != 0; });
    // Takes `steps.size()` steps from `state`, which it moves on.
    const auto run = [&](int world, Value& state, std::span<Numbers> steps) {
      std::mutex mutex;
      const Value start = state;
      const auto errors = testing::run_job(world, 0, [&](int, const Service& service) {
        DataLoader loader(sharded.batch(kStep / world), {.reading_service = service});
        if (!start.is_none()) loader.load_state_dict(start);
        auto batch = loader.begin();
        for (Numbers& step : steps) {
          if (&step != steps.data()) ++batch;
          const std::lock_guard lock(mutex);
          for (const Value& n : (*batch).as_list()) step.push_back(n.as_int());
          std::ranges::sort(step);
          if (&step == &steps.back()) state = loader.state_dict();
        }
        loader.gather(*batch);  // No rank leaves while another still needs it.
      });
      EXPECT_EQ(errors, std::vector<std::string>(world)) << round;
    };
    std::vector<Numbers> expected(150);
    std::vector<Numbers> steps(expected.size());
    Value state;
    run(1, state, expected);
    state = {};
    for (std::size_t done = 0; done < steps.size();) {
      const std::size_t count = std::min(1 + rng.below(50), steps.size() - done);
      run(1 + static_cast<int>(rng.below(4)), state, std::span(steps).subspan(done, count));
      done += count;
    }
    EXPECT_EQ(steps, expected) << round;
  }
}

TEST_F(FileLanes, SpreadEachBatchOverTheRegionsOfASortedFile) {
  const Pipe pipe = files({20000}, 100).shuffle({.buffer_size = 500}).sharding_filter().batch(256);
  for (const int world : {1, 3, 8}) {
    DataLoader loader = seated(pipe, world - 1, world);
    for (const Value& batch : loader) {
      std::set<std::int64_t> topics;
      for (const Value& number : batch.as_list()) topics.insert(number.as_int() / 1000);
      EXPECT_GE(topics.size(), std::min<std::size_t>(8, batch.as_list().size() / 8)) << world;
    }
  }
}

TEST_F(FileLanes, HaveALengthUnderEveryPolicy) {
  const Pipe source = files({70, 33}, 10).shuffle();
  for (const Uneven uneven : {Uneven::kBalance, Uneven::kMask, Uneven::kDrop, Uneven::kAllow}) {
    for (const int lanes : {3, 4, 6}) {
      const Pipe pipe = source.cycle(lanes == 6 ? 3 : 1).sharding_filter({.lanes = lanes}).batch(2);
      const auto errors = testing::run_job(3, 0, [&](int, const Service& service) {
        DataLoader loader(pipe, {.reading_service = service, .uneven = uneven});
        std::uint64_t steps = 0;
        for (auto step = loader.begin(); step != loader.end(); ++step) ++steps;
        EXPECT_EQ(loader.size(), steps) << lanes;
      });
      EXPECT_EQ(errors, std::vector<std::string>(3));
    }
  }
}

TEST_F(FileLanes, WithPartsSplitAndCacheAsWholeFilesDo) {
  const auto held_out = [](const Pipe& source) {
    DataLoader loader(source.random_split({3, 1}, 5)[1].sharding_filter({.lanes = 3}).batch(8));
    return sorted(numbers_in(loader));
  };
  EXPECT_EQ(held_out(files({200}, 16)), held_out(files({200})));

  DataLoader loader(
      files({200}, 16).in_memory_cache().shuffle().sharding_filter({.lanes = 3}).batch(8));
  const Numbers first = numbers_in(loader);
  EXPECT_NE(numbers_in(loader), first);
  EXPECT_EQ(sorted(numbers_in(loader)), numbers_below(200));
}

}  // namespace
}  // namespace feedline
