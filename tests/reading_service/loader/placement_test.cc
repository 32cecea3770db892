#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/sources.h"
#include "feedline/reading_service/data_loader.h"

namespace feedline {
namespace {

/// Gives three tensors that hold the sample's number and their own address, which a copy would not
/// have. Two have the same spec, so that only their columns tell them apart.
class WritesThreeColumns final : public Function {
 public:
  explicit WritesThreeColumns(std::chrono::milliseconds delay)
      : Function({.name = "three",
                  .outputs = {{{DType::kInt64, {2}}, "image"},
                              {{DType::kInt64, {2}}, "mask"},
                              {{DType::kInt64, {5}}, "depth"}}}),
        delay_(delay) {}

  Value apply(Value input, Call& call) const override {
    std::this_thread::sleep_for(delay_);
    Dict sample;
    for (const auto& [spec, column] : traits().outputs) {
      const Tensor tensor = call.output(spec, column);
      auto* numbers = tensor.data<std::int64_t>();
      numbers[0] = input.as_int();
      numbers[1] = reinterpret_cast<std::intptr_t>(numbers);
      sample.append(column, tensor);
    }
    return sample;
  }

 private:
  std::chrono::milliseconds delay_;
};

/// How many rows of each column lie where they were written, over an epoch of 40 samples.
std::vector<int> rows_not_copied(const Pipe& samples, int threads) {
  DataLoader loader(samples.batch(16).collate(),
                    {.reading_service = InProcessReadingService(threads)});
  std::vector<int> counts(3);
  std::int64_t first = 0;
  for (const Value& batch : loader) {
    auto count = counts.begin();
    for (const auto& [column, value] : batch.as_dict()) {
      for (std::int64_t i = 0; i < value.as_tensor().shape()[0]; ++i) {
        const auto* row = value.as_tensor().row(i).data<std::int64_t>();
        EXPECT_EQ(row[0], first + i);
        *count += row[1] == reinterpret_cast<std::intptr_t>(row) ? 1 : 0;
      }
      ++count;
    }
    first += 16;
  }
  return counts;
}

Pipe three_columns(int milliseconds) {
  return range(40).map(
      std::make_shared<WritesThreeColumns>(std::chrono::milliseconds(milliseconds)));
}

TEST(Placement, AMapWritesSeveralColumnsIntoTheirBatch) {
  EXPECT_EQ(rows_not_copied(three_columns(0), 0), (std::vector{40, 40, 40}));
}

TEST(Placement, HoldsWhenASlowBatchIsSplitAmongThreads) {
  EXPECT_EQ(rows_not_copied(three_columns(3), 3), (std::vector{40, 40, 40}));
}

TEST(Placement, LeavesOutOnlyAColumnThatALaterMapReplaces) {
  const Pipe samples = three_columns(0).map([](Value image) { return image; }, "image");
  EXPECT_EQ(rows_not_copied(samples, 0), (std::vector{0, 40, 40}));
}

}  // namespace
}  // namespace feedline
