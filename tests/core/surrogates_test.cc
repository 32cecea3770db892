#include "feedline/core/internal/surrogates.h"

#include <gtest/gtest.h>

#include "feedline/core/json.h"

namespace feedline {
namespace {

TEST(Surrogates, EveryCodePointComesBack) {
  std::string text;
  std::u32string points;
  for (char32_t point = 0; point <= 0x10ffff; ++point) {
    append_code_point(point, text);
    points += point;
  }
  EXPECT_TRUE(code_points(text) == points);
}

TEST(Surrogates, AreWrittenToJsonAsTheyWereRead) {
  const std::string json = R"({"k\ud800":["cut \ud83d","\udcc3\udca9\u0000é"]})";
  EXPECT_EQ(to_json(parse_json(json)), json);
}

TEST(Surrogates, StandInJsonForTheBytesOfAFileNameThatAreNoUtf8) {
  EXPECT_EQ(to_json("caf\xe9 \xed\xa0\xbd"), R"("caf\udce9 \udced\udca0\udcbd")");
}

}  // namespace
}  // namespace feedline
