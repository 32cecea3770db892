// Images of any format, EXIF blocks, and the fast JPEG decoder against libjpeg-turbo.

#include <isa-l/crc.h>
#include <unistd.h>

#include <string>

#include "feedline/io/internal/seek_cache.h"
#include "formats/bytes.h"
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

/// Gives each chunk of a PNG its right checksum, so that changes reach the parser.
std::string with_png_checksums(std::string file) {
  for (std::size_t at = 8; file.starts_with("\x89PNG") && at + 12 <= file.size();) {
    const std::size_t size = io::big_endian_in(file.substr(at, 4));
    if (size > file.size() - at - 12) break;
    const auto* contents = reinterpret_cast<const unsigned char*>(&file[at + 4]);
    const std::uint32_t sum = crc32_gzip_refl(0, contents, 4 + size);
    at += 12 + size;
    for (unsigned i = 0; i < 4; ++i) file[at - 1 - i] = static_cast<char>(sum >> (8 * i));
  }
  return file;
}

/// The first byte chooses the mode and the crop.
bool run_image(std::string_view input) {
  const unsigned choice = take_byte(input);
  const io::ImageOptions options{.mode = static_cast<io::ImageMode>(choice % 5),
                                 .apply_exif_orientation = true,
                                 .max_pixels = 40'000};
  const std::string file = with_png_checksums(std::string(input));
  try {
    io::EncodedImage image(file, options);
    Tensor whole = Tensor::empty(image.dtype(), {image.channels(), image.height(), image.width()});
    image.decode_all(whole);
    if (image.dtype() != DType::kUInt8) return true;

    Rng rng(choice);
    const io::Region region = io::random_region(rng, image.height(), image.width());
    const Tensor crop =
        Tensor::empty(DType::kUInt8, {image.channels(), region.height, region.width});
    io::EncodedImage(file, options).decode(region, crop.data<std::uint8_t>());
    const std::size_t corner = region.top * whole.shape()[2] + region.left;
    const Buffer rest = whole.storage().slice(corner, whole.nbytes() - corner);
    require(crop == Tensor(rest, DType::kUInt8, crop.shape(), whole.strides()),
            "a crop has the pixels that it has in the whole image");
    return true;
  } catch (const DataError&) {
    return false;
  }
}

Seeds image_seeds() {
  Seeds seeds;
  for (const std::string& file : fixtures_in("pictures")) {
    for (const char choice : {'\0', static_cast<char>(1 + seeds.size())})
      seeds.push_back(choice + file);
  }
  return seeds;
}

const Target kImage("image", run_image, image_seeds);
const Target kExif("exif", run_exif, exif_seeds);
const Target kJpeg("jpeg", run_jpeg, jpeg_seeds);

}  // namespace
}  // namespace feedline::fuzz
