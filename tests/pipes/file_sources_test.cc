#include "feedline/pipes/file_sources.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/file_stream.h"
#include "feedline/reading_service/data_loader.h"
#include "support/scratch_folder.h"

namespace feedline {
namespace {

using namespace std::chrono_literals;

List epoch_of(DataLoader& loader) {
  List samples;
  for (const Value& sample : loader) samples.push_back(sample);
  return samples;
}

struct Counts {
  std::atomic<std::uint64_t> found{0};
  std::atomic<int> alive{0};
};

/// The numbers from 1 on, which stalls for good after `stall_after` of them.
class CountingReader final : public io::RecordReader {
 public:
  CountingReader(std::shared_ptr<Counts> counts, std::uint64_t stall_after)
      : counts_(std::move(counts)), stall_after_(stall_after) {
    ++counts_->alive;
  }
  ~CountingReader() override { --counts_->alive; }

  void seek(io::RecordPosition mark) override { count_ = mark.count; }

  std::optional<io::Record> next() override {
    for (; count_ == stall_after_; std::this_thread::sleep_for(5ms)) io::check_interrupt();
    ++counts_->found;
    ++count_;
    return io::Record{.number = count_, .end = {.count = count_}};
  }

  std::string place() const override { return {}; }

  Value parse(const io::Record& record) const override { return record.number; }

 private:
  std::shared_ptr<Counts> counts_;
  std::uint64_t stall_after_;
  std::uint64_t count_ = 0;
};

class FileSources : public ::testing::Test {
 protected:
  Pipe counting(std::uint64_t stall_after = ~std::uint64_t{0}) const {
    const auto open = [counts = counts, stall_after](const io::FileInfo&, std::uint32_t) {
      return std::make_unique<CountingReader>(counts, stall_after);
    };
    return engine::file_stream(io::find_files({folder.write("numbers")}),
                               {.name = "Counting", .unit = "number", .open = open});
  }

  testing::ScratchFolder folder;
  std::shared_ptr<Counts> counts = std::make_shared<Counts>();
};

TEST_F(FileSources, TakeAPathOrAListAndAStructOfOptions) {
  const std::filesystem::path first = folder.write("a.jsonl", R"({"x": 1, "y": 2})");
  const std::string second = folder.write("b.csv", "x|y\n3|4\n");
  DataLoader json(json_lines(first, {.columns = {{"y"}}}));
  EXPECT_EQ(epoch_of(json), (List{Dict{{"y", 2}}}));
  DataLoader rows(csv({second, second}, {.delimiter = '|'}));
  EXPECT_EQ(epoch_of(rows), List(2, Dict{{"x", "3"}, {"y", "4"}}));
  EXPECT_EQ(file_lister(folder.path(), {.masks = {"*.csv"}})[0], Value(second));
  EXPECT_EQ(token_file(second, DType::kUInt8, 2)[2], Value(Tensor::of<std::int64_t>({'3', '|'})));
}

TEST_F(FileSources, ResumingDoesNotReadWhatCameBefore) {
  constexpr std::int64_t kBatch = 1000;
  constexpr std::int64_t kDone = 500 * kBatch;
  Value state;
  {
    DataLoader loader(counting().batch(kBatch));
    for (const Value& batch : loader) {
      if (batch[kBatch - 1].as_int() == kDone) break;
    }
    state = loader.state_dict();
  }
  counts = std::make_shared<Counts>();
  DataLoader loader(counting().batch(kBatch));
  loader.load_state_dict(state);
  EXPECT_EQ((*loader.begin())[0], Value(kDone + 1));
  EXPECT_LT(counts->found, kDone / 2);
}

TEST_F(FileSources, ShutdownAbandonsAReadThatStalls) {
  DataLoader loader(counting(20000));
  EXPECT_EQ(*loader.begin(), Value(1));
  loader.shutdown();
  for (int tries = 0; counts->alive != 0 && tries < 400; ++tries) std::this_thread::sleep_for(5ms);
  EXPECT_EQ(counts->alive, 0);
}

}  // namespace
}  // namespace feedline
