// The C++ forms of ReadFile, zips and a WebDataset's fields.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "feedline/feedline.h"

namespace feedline {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* kImages = FEEDLINE_FIXTURES "/data/images";
constexpr const char* kImagesZip = FEEDLINE_FIXTURES "/data/images.zip";

TEST(ReadFile, ReadsTheSameFromAFolderAndFromItsZip) {
  const Value sample = image_folder(kImagesZip)[3];
  EXPECT_EQ(sample, image_folder(kImages)[3]);
  for (const char* root : {kImages, kImagesZip}) {
    EXPECT_EQ(call_directly(*read_file(root), sample["key"]), sample["image"]);
    EXPECT_THROW(call_directly(*read_file(root), "../table.csv"), DataError);
  }
}

TEST(ReadFile, ALaterErrorNamesTheFile) {
  const Pipe pipe = from_values({"cat/0.pgm"}).map(read_file(kImages)).map(vision::decode());
  EXPECT_THAT([&] { pipe[0]; }, ThrowsMessage<DataError>(HasSubstr("images/cat/0.pgm: ")));
}

TEST(WebDataset, GivesOnlyTheNamedFields) {
  const Pipe pipe =
      web_dataset(FEEDLINE_FIXTURES "/data/samples.tar", {.fields = {{"label", "class;cls"}}});
  EXPECT_EQ(pipe[2], Value(Dict{{"__key__", "2"}, {"label", 2}}));
}

}  // namespace
}  // namespace feedline
