#include <gtest/gtest.h>

#include <cstdlib>

#include "feedline/core/errors.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/reading_service/data_loader.h"
#include "support/scratch_folder.h"

namespace feedline {
namespace {

List samples_in(const Pipe& pipe) {
  List samples;
  for (const Value& sample : DataLoader(pipe)) samples.push_back(sample);
  return samples;
}

TEST(TextSources, JsonGivesTheItemsOfAField) {
  const testing::ScratchFolder folder;
  const std::string path = folder.write("a.json", R"({"v": [0], "data": [{"n": 1}, 2]})");
  EXPECT_EQ(samples_in(json(path, {.field = "data"})), (List{Dict{{"n", 1}}, 2}));
  EXPECT_THROW(samples_in(json_lines(folder.write("b.json", "[1, 2]"))), DataError);
}

TEST(TextSources, AnIndexedCsvHasRandomAccessAndTypedColumns) {
  const testing::ScratchFolder folder;
  setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
  const std::string path = folder.write("a.csv", "name,price\n\"a\nb\",1.5\nc,2.25\n");
  const Pipe rows = csv(path, {.dtypes = {{"price", DType::kFloat32}}, .indexed = true});
  unsetenv("XDG_CACHE_HOME");
  EXPECT_EQ(rows[0]["name"], Value("a\nb"));
  const Value batch = rows.batch(2).collate()[0];
  EXPECT_EQ(batch["price"], Value(Tensor::of<float>({1.5F, 2.25F})));
}

TEST(TextSources, DtypesMustNameEachColumnOnce) {
  const testing::ScratchFolder folder;
  EXPECT_THROW(csv(folder.write("a.csv"), {.dtypes = {{"x", DType::kInt8}, {"x", DType::kBool}}}),
               std::invalid_argument);
}

}  // namespace
}  // namespace feedline
