#include <gmock/gmock.h>

#include "feedline/io/internal/image.h"
#include "io/images/jpeg_pixels.h"
#include "support/jpeg_files.h"

namespace feedline::io {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

void decode(std::string_view file, const ImageOptions& options = {}) {
  EncodedImage image(file, options);
  std::array<std::uint8_t, 3> pixel{};
  image.decode({0, 0, 1, 1}, pixel.data());
}

std::string cut_out(const std::string& pixels, const JpegRecipe& recipe, const Region& region) {
  const std::size_t channels = recipe.space == JCS_GRAYSCALE ? 1 : 3;
  std::string part;
  for (int y = region.top; y < region.top + region.height; ++y) {
    part += pixels.substr((y * recipe.width + region.left) * channels, region.width * channels);
  }
  return part;
}

TEST(Jpeg, ACropHasThePixelsOfAFullDecode) {
  Rng rng(1);
  for (int file_number = 0; file_number < 600; ++file_number) {
    JpegRecipe recipe = random_recipe(rng, 90);
    recipe.progressive = file_number % 5 == 0;
    recipe.arithmetic = file_number % 7 == 0;
    if (file_number % 5 == 1 && recipe.space == JCS_YCbCr) {
      recipe.scans = {{1, {0}, 0, 63, 0, 0}, {2, {1, 2}, 0, 63, 0, 0}};
    }
    const std::string file = make_jpeg(recipe, rng());
    const std::string full = jpeg_pixels(file, {0, 0, recipe.height, recipe.width}, false).value();
    for (int crop = 0; crop < 10; ++crop) {
      const Region region = random_region(rng, recipe.height, recipe.width);
      ASSERT_TRUE(jpeg_pixels(file, region, crop % 2 == 0) == cut_out(full, recipe, region))
          << "file " << file_number << ", crop " << crop;
    }
  }
}

const std::vector<JpegRecipe> kHuffmanRecipes{
    {.height = 24, .width = 24},
    {.height = 1, .width = 1, .space = JCS_GRAYSCALE},
    {.height = 24, .width = 24, .restart_interval = 3},
    {.height = 24, .width = 24, .progressive = true},
    {.height = 24, .width = 24, .scans = {{1, {0}, 0, 63, 0, 0}, {2, {1, 2}, 0, 63, 0, 0}}}};

TEST(Jpeg, AFileCutAnywhereBeforeItsEndMarkerIsAnErrorWhateverTheCrop) {
  for (const JpegRecipe& recipe : kHuffmanRecipes) {
    const std::string file = make_jpeg(recipe);
    for (std::size_t size = 2; size < file.size() - 2; ++size) {
      EXPECT_THAT([&] { decode(file.substr(0, size)); },
                  ThrowsMessage<DataError>(HasSubstr("cut")));
    }
  }
}

TEST(Jpeg, AnArithmeticFileCutAnywhereIsAnError) {
  const std::string file = make_jpeg({.arithmetic = true});
  for (std::size_t size = file.size() - 1; size >= 13; size -= 13) {
    EXPECT_THAT([&] { decode(file.substr(0, size)); }, ThrowsMessage<DataError>(HasSubstr("cut")));
  }
}

TEST(Jpeg, AFileThatLacksOnlyItsEndMarkerHasThePixelsOfAWholeOne) {
  Rng rng(2);
  std::vector<JpegRecipe> recipes = kHuffmanRecipes;
  while (recipes.size() < 200) {
    recipes.push_back(random_recipe(rng, 90));
    recipes.back().progressive = recipes.size() % 4 == 0;
  }
  for (const JpegRecipe& recipe : recipes) {
    const std::string file = make_jpeg(recipe, rng());
    const Region region = random_region(rng, recipe.height, recipe.width);
    const auto whole = jpeg_pixels(file, region, false);
    for (const std::size_t missing : {1, 2}) {
      const std::string cut = file.substr(0, file.size() - missing);
      if (cut.ends_with(std::string(4, '\0'))) continue;
      ASSERT_TRUE(jpeg_pixels(cut, region, false) == whole);
      ASSERT_TRUE(jpeg_pixels(cut, region, true) == whole);
    }
  }
}

TEST(Jpeg, MissingDataBeforeTheEndMarkerIsAnErrorWhateverTheCrop) {
  const std::string file = make_jpeg({});
  EXPECT_THAT([&] { decode(file.substr(0, file.size() - 200) + "\xff\xd9"); },
              ThrowsMessage<DataError>(HasSubstr("premature end")));
}

TEST(Jpeg, StrayBytesAroundTheEndMarkerAreHarmless) {
  const std::string file = make_jpeg({});
  const Region all{0, 0, 64, 64};
  const std::string pixels = jpeg_pixels(file, all, false).value();
  EXPECT_TRUE(jpeg_pixels(file + "trailer", all, true) == pixels);
  EXPECT_TRUE(jpeg_pixels(file.substr(0, file.size() - 2) + "stray\xff\xd9", all, true) == pixels);
}

TEST(Jpeg, TooManyScansAreRefused) {
  JpegRecipe recipe{.height = 8, .width = 8, .scans = {{3, {0, 1, 2}, 0, 0, 0, 0}}};
  for (int c = 0; c < 3; ++c) {
    for (int k = 1; k < 64; ++k) {
      recipe.scans.push_back({1, {c}, k, k, 0, 1});
      recipe.scans.push_back({1, {c}, k, k, 1, 0});
    }
  }
  EXPECT_THAT([&] { decode(make_jpeg(recipe)); }, ThrowsMessage<DataError>(HasSubstr("scans")));
}

TEST(Jpeg, ThePixelLimitIsInclusive) {
  const std::string file = make_jpeg({});
  EXPECT_NO_THROW(decode(file, {.max_pixels = 4096}));
  EXPECT_THAT([&] { decode(file, {.max_pixels = 4095}); },
              ThrowsMessage<DataError>(HasSubstr("max_pixels")));
}

}  // namespace
}  // namespace feedline::io
