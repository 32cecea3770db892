// The C++ forms of sample, batch_by and a map to several columns.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "feedline/feedline.h"

namespace feedline {
namespace {

List all_of(const Pipe& pipe) {
  List samples;
  DataLoader loader(pipe);
  for (const Value& sample : loader) samples.push_back(sample);
  return samples;
}

TEST(Sample, TakesAListATensorOrBalancedClasses) {
  const List listed = all_of(range(3).sample(40, {.weights = List{1, 0, 2.0}}));
  EXPECT_THAT(listed, ::testing::Each(::testing::AnyOf(Value(0), Value(2))));
  EXPECT_EQ(all_of(range(3).sample(40, {.weights = Tensor::of<float>({1, 0, 2})})), listed);
  EXPECT_EQ(all_of(range(3).sample(40, {.weights = "balanced", .labels = List{"a", "b", "a"}})),
            all_of(range(3).sample(40, {.weights = List{1, 2, 1}})));
  EXPECT_THROW(range(2).sample(2, {.weights = List{1, "a"}}), std::invalid_argument);
}

TEST(BatchBy, YieldsEachBatchWhenItIsFull) {
  const auto parity = [](const Value& x) { return x.as_int() % 2; };
  EXPECT_EQ(all_of(range(5).batch_by(parity, 2)), (List{List{0, 2}, List{1, 3}, List{4}}));
  EXPECT_EQ(all_of(range(5).batch_by(parity, 2, true)), (List{List{0, 2}, List{1, 3}}));
}

TEST(Map, SpreadsAListOverSeveralColumns) {
  const auto neighbours = [](const Value& x) { return List{x.as_int() - 1, x.as_int() + 1}; };
  const Pipe rows =
      from_values({Value(Dict{{"n", 5}})}).map(neighbours, "n", List{"below", "above"});
  EXPECT_EQ(rows[0], Value(Dict{{"n", 5}, {"below", 4}, {"above", 6}}));
}

}  // namespace
}  // namespace feedline
