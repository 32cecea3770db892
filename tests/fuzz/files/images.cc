// EXIF blocks, and the fast JPEG decoder against libjpeg-turbo.

#include <unistd.h>

#include "feedline/io/internal/seek_cache.h"
#include "fuzz/target.h"
#include "images/exif.h"
#include "io/images/jpeg_pixels.h"
#include "support/jpeg_files.h"

namespace feedline::fuzz {
namespace {

/// Takes a block that turns the image. It must then decode to a turned image.
bool run_exif(std::string_view input) {
  const int orientation = io::exif_orientation(input);
  require(orientation >= 1 && orientation <= 8, "an orientation is 1 to 8");
  const std::size_t length = 2 + input.size();
  if (!input.starts_with(io::kExifPrefix) || length > 0xffff) return orientation != 1;

  static const std::string plain = io::make_jpeg({.height = 3, .width = 5});
  std::string file = plain.substr(0, 2) + "\xff\xe1" + static_cast<char>(length >> 8U);
  file.append(1, static_cast<char>(length)).append(input).append(plain, 2);
  io::EncodedImage image(file, {.apply_exif_orientation = true});
  require(image.height() == (orientation >= 5 ? 5 : 3), "a JPEG is turned as its EXIF block says");
  std::vector<std::uint8_t> pixels(std::size_t{3} * 3 * 5);
  image.decode({0, 0, image.height(), image.width()}, pixels.data());
  return orientation != 1;
}

Seeds exif_seeds() {
  using namespace std::string_literals;
  const std::string little = "II*\0\x08\0\0\0\x02\0"s + "\x0f\x01\x02\0\x01\0\0\0\0\0\0\0"s +
                             "\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"s;
  const std::string big = "MM\0*\0\0\0\x08\0\x01"s + "\x01\x12\0\x04\0\0\0\x01\0\0\0\x03"s;
  return {little, big, std::string(io::kExifPrefix) + little, std::string(io::kExifPrefix) + big};
}

/// The first byte chooses the crops. The second crop uses what the first left in the seek cache.
bool run_jpeg(std::string_view input) {
  Rng rng(take_byte(input));
  io::ImageCodec::Header header;
  try {
    header = io::jpeg_codec(input, false)->read_header();
  } catch (const DataError&) {
    return false;
  }
  if (std::int64_t{header.height} * header.width > 40'000) return false;
  // Fuzzers that run side by side must not share it.
  io::SeekCache cache((std::size_t{1} << 20U) + getpid());
  bool decoded = false;
  for (int crop = 0; crop < 2; ++crop) {
    const io::Region region = io::random_region(rng, header.height, header.width);
    const auto expected = io::jpeg_pixels(input, region, false);
    require(io::jpeg_pixels(input, region, true, &cache) == expected,
            "the fast decoder gives libjpeg-turbo's pixels, or fails where it fails");
    decoded = expected.has_value();
  }
  return decoded;
}

Seeds jpeg_seeds() {
  Seeds seeds;
  Rng rng(1);
  for (char crops = 0; crops < 24; ++crops) {
    io::JpegRecipe recipe = io::random_recipe(rng, crops < 20 ? 40 : 150);
    recipe.quality = std::min(recipe.quality, crops < 20 ? 100 : 30);
    seeds.push_back(crops + io::make_jpeg(recipe, rng()));
  }
  return seeds;
}

const Target kExif("exif", run_exif, exif_seeds);
const Target kJpeg("jpeg", run_jpeg, jpeg_seeds);

}  // namespace
}  // namespace feedline::fuzz
