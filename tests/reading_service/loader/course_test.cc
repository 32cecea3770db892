#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "feedline/feedline.h"

namespace feedline {
namespace {

/// The ten documents of source n hold the tokens from 30 n on, three each.
DataLoader packed_sources(const std::vector<std::int64_t>& numbers, std::int64_t seq_len) {
  std::vector<Pipe> pipes;
  std::vector<std::string> names;
  for (const std::int64_t number : numbers) {
    names.push_back(std::to_string(number));
    pipes.push_back(range(10).shuffle().map([number](const Value& document) {
      const std::int64_t first = 30 * number + 3 * document.as_int();
      return List{first, first + 1, first + 2};
    }));
  }
  return DataLoader(mix(pipes, std::vector<double>(pipes.size(), 1), MixStop::kAll, names)
                        .sharding_filter({.lanes = 2})
                        .pack(seq_len, {.pad_value = -1}));
}

void take_tokens(DataLoader& loader, int rows, std::vector<std::int64_t>& tokens) {
  for (Epoch epoch = loader.iterate(); rows > 0; --rows) {
    const auto row = epoch.next();
    if (!row) return;
    for (const std::int64_t token : (*row)["tokens"].as_tensor().values<std::int64_t>()) {
      if (token >= 0) tokens.push_back(token);
    }
  }
}

TEST(ChangingCourse, GivesEveryTokenOnceAndNeedsTheOption) {
  std::vector<std::int64_t> tokens;
  DataLoader first = packed_sources({0, 1}, 4);
  take_tokens(first, 3, tokens);

  DataLoader second = packed_sources({2, 1}, 7);
  EXPECT_THROW(second.load_state_dict(first.state_dict()), StateError);
  second.load_state_dict(first.state_dict(), {.strict = false});
  take_tokens(second, 3, tokens);

  DataLoader third = packed_sources({1, 0, 2}, 5);
  third.load_state_dict(second.state_dict(), {.strict = false});
  take_tokens(third, 100, tokens);

  std::vector<std::int64_t> all(90);
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(tokens);
  EXPECT_EQ(tokens, all);
}

TEST(ChangingCourse, AScheduleTakesOverAtItsDraws) {
  const std::vector<Pipe> pipes{range(9), range(2)};
  List samples;
  for (const Value& sample : mix(pipes, {1, 0}, MixStop::kAll, {}, {{3, {0, 1}}})) {
    samples.push_back(sample);
  }
  EXPECT_EQ(samples, (List{0, 1, 2, 0, 1}));
  EXPECT_THROW(mix(pipes, {1, 0}, MixStop::kAll, {}, {{3, {0, 1}}, {3, {1, 1}}}),
               std::invalid_argument);
}

}  // namespace
}  // namespace feedline
