#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "feedline/pipes/text.h"
#include "support/jobs.h"

namespace feedline {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Numbers = std::vector<std::int64_t>;

Numbers numbers_of(const Value& tensor) {
  const auto values = tensor.as_tensor().values<std::int64_t>();
  return {values.begin(), values.end()};
}

/// Each step's samples over all ranks, in ascending order.
std::vector<Numbers> global_steps(int world, const Pipe& pipe) {
  std::vector<std::vector<Value>> ranks(world);
  const auto run = [&](int rank, const Service& service) {
    DataLoader loader(pipe, {.reading_service = service, .seed = 3});
    for (const Value& batch : loader) ranks[rank].push_back(batch);
  };
  EXPECT_THAT(testing::run_job(world, 0, run), Each(""));
  std::vector<Numbers> steps(ranks[0].size());
  for (std::size_t step = 0; step < steps.size(); ++step) {
    for (const auto& batches : ranks) {
      for (const Value& x : batches.at(step).as_list()) steps[step].push_back(x.as_int());
    }
    std::ranges::sort(steps[step]);
  }
  return steps;
}

Pipe bucketed(std::int64_t batch_size) {
  const auto sort = [](Value bucket) {
    List samples = std::move(bucket).take_list();
    std::ranges::sort(samples, {}, &Value::as_int);
    return Value(std::move(samples));
  };
  const Pipe lengths = range(4800).shuffle().sharding_filter({.lanes = 4});
  return lengths.bucketbatch(batch_size, {.batch_num = 50, .sort_key = sort});
}

TEST(BucketBatch, GivesTheSameStepsAtEveryWorldSize) {
  const std::vector<Numbers> alone = global_steps(1, bucketed(24));
  ASSERT_EQ(alone.size(), 200);
  EXPECT_EQ(global_steps(2, bucketed(12)), alone);
  EXPECT_EQ(global_steps(4, bucketed(6)), alone);
}

TEST(BucketBatch, KeepsAStepsSamplesAlikeAcrossLanesAndRanks) {
  std::int64_t spread = 0;
  for (const Numbers& step : global_steps(2, bucketed(12))) spread += step.back() - step.front();
  EXPECT_LT(spread / 200, 4800 / 8);
}

TEST(Pack, GivesACausalModelItsLabels) {
  const auto chat = [](List ids, List labels) {
    return Dict{{"ids", std::move(ids)}, {"labels", std::move(labels)}};
  };
  const Pipe chats =
      from_values({chat({1, 2, 3, 4, 5}, {-100, -100, 3, 4, 5}), chat({6, 7}, {6, 7})});
  DataLoader loader(chats
                        .pack(4, {.input_col = "ids",
                                  .columns = {{"labels", -100}},
                                  .overlong = Overlong::kTruncate})
                        .batch(2)
                        .collate()
                        .map(text::causal_lm()));
  List batches;
  for (const Value& batch : loader) batches.push_back(batch);
  ASSERT_EQ(batches.size(), 1U);
  const Tensor labels = batches[0]["labels"].as_tensor();
  EXPECT_EQ(labels.row(0), Tensor::of<std::int64_t>({-100, -100, 3, 4}));
  EXPECT_EQ(labels.row(1), Tensor::of<std::int64_t>({-100, 7, -100, -100}));
  EXPECT_EQ(loader.stats().dropped, 1U);
}

TEST(Pack, TakesListsAndTensorsAlike) {
  const Pipe documents = from_values({List{1, 2}, Tensor::of<std::uint16_t>({3, 4, 5}), List{6}});
  DataLoader loader(documents.pack(5, {.mode = PackMode::kBestFit, .eos = 9, .pad_value = -1}));
  std::vector<Numbers> tokens;
  for (const Value& row : loader) tokens.push_back(numbers_of(row["tokens"]));
  EXPECT_THAT(tokens, ElementsAre(Numbers{1, 2, 9, 6, 9}, Numbers{3, 4, 5, 9, -1}));
}

TEST(Episodes, FindLabelsByThemselvesAndKeepToTheirSplit) {
  const Pipe samples = range(60).map(
      [](const Value& x) { return Value(Dict{{"x", x}, {"label", x.as_int() % 6}}); });
  const std::vector<Pipe> parts = samples.split_classes({2, 1}, 0);
  std::set<std::int64_t> held_out;
  for (const Value& label : labels_of(parts[1])) held_out.insert(label.as_int());
  ASSERT_EQ(held_out.size(), 2);

  DataLoader loader(parts[0].episodes(4, 1, 2, 10));
  ASSERT_EQ(loader.size(), 10);
  for (const Value& task : loader) {
    EXPECT_THAT(numbers_of(task["query"]["label"]), ElementsAre(0, 0, 1, 1, 2, 2, 3, 3));
    for (const std::int64_t x : numbers_of(task["query"]["x"])) {
      EXPECT_FALSE(held_out.contains(x % 6));
    }
  }
}

TEST(Episodes, TakeLabelsAsATensor) {
  const Value labels = Tensor::of<std::int8_t>({-1, 1, -1, 1});
  const Value task = range(4).episodes(2, 1, 1, 1, {.labels = labels})[0];
  const Numbers support = numbers_of(task["support"]["data"]);
  EXPECT_THAT(numbers_of(task["query"]["data"]), ElementsAre(support[0] ^ 2, support[1] ^ 2));
}

}  // namespace
}  // namespace feedline
