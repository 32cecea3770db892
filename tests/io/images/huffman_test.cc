// The fast decoder against libjpeg-turbo. FEEDLINE_FUZZ_FILES lengthens the random tests, which are
// most searching in a build with FEEDLINE_SANITIZE=address,undefined.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <numeric>

#include "feedline/io/internal/seek_cache.h"
#include "images/channels.h"
#include "images/huffman/decoder.h"
#include "images/huffman/hook.h"
#include "io/images/jpeg_pixels.h"
#include "support/jpeg_files.h"

namespace feedline::io {
namespace {

long file_count() {
  const char* setting = std::getenv("FEEDLINE_FUZZ_FILES");
  return setting != nullptr ? std::strtol(setting, nullptr, 10) : 300;
}

/// Whether the fast decoder takes on a file that libjpeg-turbo can decode.
bool is_taken(std::string_view file) {
  jpeg_decompress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  errors.output_message = [](j_common_ptr /*jpeg*/) {};
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&jpeg, TRUE);
  jpeg_start_decompress(&jpeg);
  const bool taken = huffman::Decoder::open(jpeg, file, {0, 0, 1, 1}, nullptr) != nullptr;
  jpeg_destroy_decompress(&jpeg);
  return taken;
}

std::optional<ImageCodec::Header> header_of(std::string_view file) {
  try {
    return jpeg_codec(file, false)->read_header();
  } catch (const DataError&) {
    return std::nullopt;
  }
}

/// Changes the file a little: in its Huffman tables, anywhere in its headers, or in its data.
std::string damaged(std::string file, Rng& rng) {
  const std::size_t tables = file.find("\xff\xc4");
  const std::size_t data = file.find("\xff\xda") + 14;
  const std::array<std::size_t, 4> begins{tables, 2, data, data};
  const std::size_t part = rng.below(begins.size());
  for (auto edits = 1 + rng.below(3); edits > 0 && file.size() > data + 2; --edits) {
    const std::size_t at = begins[part] + rng.below((part < 2 ? data : file.size()) - begins[part]);
    switch (rng.below(part < 2 ? 2 : 5)) {
      case 0:
        file[at] = static_cast<char>(file[at] ^ (1U << rng.below(8)));
        break;
      case 1:
        file[at] = static_cast<char>(rng());
        break;
      case 2:
        file.erase(at, 1 + rng.below(4));
        break;
      case 3:
        file.insert(at, 1 + rng.below(4), static_cast<char>(rng()));
        break;
      default:
        file.insert(at, {'\xff', static_cast<char>(rng.below(2) * (JPEG_RST0 + rng.below(10)))});
    }
  }
  return file;
}

TEST(FastHuffman, PassesItsSelfCheck) {
  if (std::getenv("FEEDLINE_FAST_JPEG") != nullptr) GTEST_SKIP() << "FEEDLINE_FAST_JPEG is set";
  EXPECT_TRUE(is_taken(huffman::test_image()));
  EXPECT_TRUE(huffman::enabled());
}

TEST(FastHuffman, TakesEveryBaselineFileAndGivesLibjpegsPixels) {
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  Rng rng(2);
  for (long number = 0; number < file_count(); ++number) {
    hwy::SetSupportedTargetsForTest(targets[number % targets.size()]);
    const JpegRecipe recipe = random_recipe(rng, 260);
    const std::string file = make_jpeg(recipe, rng());
    ASSERT_TRUE(is_taken(file)) << "file " << number;
    for (const Region& region : {Region{0, 0, recipe.height, recipe.width},
                                 random_region(rng, recipe.height, recipe.width)}) {
      ASSERT_TRUE(jpeg_pixels(file, region, true) == jpeg_pixels(file, region, false).value())
          << "file " << number;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(FastColors, RoundAsLibjpegDoesForEveryChroma) {
  std::array<std::uint8_t, 256> luma{};
  std::array<std::uint8_t, 256> blue{};
  std::array<std::uint8_t, 256> red{};
  std::array<std::uint8_t, std::size_t{3} * 256> planes{};
  std::iota(red.begin(), red.end(), 0);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    // Each change of a level is unclipped for one of these.
    for (const int y : {0, 255}) {
      for (int cb = -128; cb < 128; ++cb) {
        luma.fill(y);
        blue.fill(cb + 128);
        ycc_to_planes({luma.data(), blue.data(), red.data()}, 256, planes.data(), 256);
        const auto level = [&](int change) {
          return std::clamp(y + ((change + 32768) >> 16), 0, 255);
        };
        for (int x = 0, cr = -128; x < 256; ++x, ++cr) {
          ASSERT_TRUE(planes[x] == level(91881 * cr) &&
                      planes[256 + x] == level(-22554 * cb - 46802 * cr) &&
                      planes[512 + x] == level(116130 * cb))
              << hwy::TargetName(target) << ": " << y << ", " << cb << ", " << cr;
        }
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(FastHuffman, TakesAFileWithoutItsEndMarkerOnlyIfItsDataIsWhole) {
  const std::string file = make_jpeg({});
  EXPECT_TRUE(is_taken(file.substr(0, file.size() - 2)));
  EXPECT_FALSE(is_taken(file.substr(0, file.size() - 3)));
}

TEST(FastHuffman, GivesLibjpegsPixelsOrItsErrorForDamagedFiles) {
  Rng rng(3);
  SeekCache cache(std::size_t{1} << 30U);
  long taken = 0;
  long refused = 0;
  for (long number = 0; number < file_count(); ++number) {
    const std::string original = make_jpeg(random_recipe(rng, 130), rng());
    for (int variant = 0; variant < 30; ++variant) {
      const std::string file = damaged(original, rng);
      const auto header = header_of(file);
      if (!header || header->height > 1000 || header->width > 1000) continue;
      const Region region = variant % 2 == 0 ? Region{0, 0, header->height, header->width}
                                             : random_region(rng, header->height, header->width);
      const auto expected = jpeg_pixels(file, region, false);
      for (const char* pass : {"first", "cached"}) {
        ASSERT_TRUE(jpeg_pixels(file, region, true, &cache) == expected)
            << number << ", " << variant << pass;
      }
      refused += expected ? 0 : 1;
      taken += expected && is_taken(file) ? 1 : 0;
    }
  }
  EXPECT_GT(taken, file_count());
  EXPECT_GT(refused, file_count());
}

TEST(FastHuffman, GivesLibjpegsPixelsForThePublicFiles) {
  const char* root = std::getenv("FEEDLINE_TEST_DATA");
  if (root == nullptr) {
    const char* ci = std::getenv("CI");
    ASSERT_STRNE(ci, "true") << "FEEDLINE_TEST_DATA is not set. With CI=true, that is a failure";
    GTEST_SKIP() << "FEEDLINE_TEST_DATA is not set";
  }
  int taken = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(std::filesystem::path(root) / "jpeg")) {
    if (!entry.is_regular_file()) continue;
    std::ifstream stream(entry.path(), std::ios::binary);
    const std::string file(std::istreambuf_iterator<char>(stream), {});
    const auto header = header_of(file);
    if (!header) continue;
    const Region all{0, 0, header->height, header->width};
    EXPECT_TRUE(jpeg_pixels(file, all, true) == jpeg_pixels(file, all, false).value()) << entry;
    taken += is_taken(file) ? 1 : 0;
  }
  EXPECT_GE(taken, 25);
}

}  // namespace
}  // namespace feedline::io
