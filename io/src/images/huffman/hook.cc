#include "images/huffman/hook.h"

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/core/random.h"
#include "images/channels.h"
#include "images/codec.h"

namespace feedline::io::huffman {
namespace {

using namespace std::string_view_literals;

// How `jpeg_entropy_decoder`, `jpeg_d_coef_controller`, `jpeg_inverse_dct` and
// `jpeg_color_deconverter` begin in libjpeg-turbo 2 and 3. Not every system installs their header.

using StartPass = void (*)(j_decompress_ptr jpeg);

struct EntropyDecoder {
  StartPass start_pass;
  boolean (*decode_mcu)(j_decompress_ptr jpeg, JBLOCKROW* blocks);
};

struct CoefficientController {
  StartPass start_input_pass;
  int (*consume_data)(j_decompress_ptr jpeg);
  StartPass start_output_pass;
  DecompressRow decompress_data;
};

struct InverseDcts {
  StartPass start_pass;
  std::array<InverseDct, MAX_COMPONENTS> of_component;
};

struct ColorConverter {
  StartPass start_pass;
  ConvertColors color_convert;
};

#if LIBJPEG_TURBO_VERSION_NUMBER >= 2000000 && LIBJPEG_TURBO_VERSION_NUMBER < 4000000
constexpr bool kKnownLibrary = true;
#else
constexpr bool kKnownLibrary = false;
#endif

std::vector<std::uint8_t> test_pixels(bool fast_huffman) {
  const std::string file = test_image();
  const Region region{.top = 37, .left = 38, .height = 20, .width = 19};
  const std::unique_ptr<ImageCodec> codec = jpeg_codec(file, fast_huffman);
  codec->read_header();
  const std::size_t plane_size = static_cast<std::size_t>(region.height) * region.width;
  std::vector<std::uint8_t> pixels(3 * plane_size);
  std::uint8_t* out = pixels.data();
  if (codec->read_planes(region, out)) return pixels;
  codec->read_rows(region, [&](const std::uint8_t* row) {
    split_channels(row, 3, region.width, out, 3, plane_size);
    out += region.width;
  });
  return pixels;
}

bool passes_self_check() {
  try {
    return test_pixels(true) == test_pixels(false);
  } catch (const DataError&) {
    return false;
  }
}

}  // namespace

// Each block has a DC difference, an AC coefficient and its end, in one byte.
std::string test_image() {
  std::string file("\xff\xd8\xff\xdb\x00\x43\x00"sv);
  file.append(DCTSIZE2, '\x10');
  file += "\xff\xc0\x00\x11\x08\x00\x40\x00\x40\x03\x01\x22\x00\x02\x11\x00\x03\x11\x00"sv;
  file += "\xff\xc4\x00\x14\x00\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x02"sv;
  file += "\xff\xc4\x00\x15\x10\x01\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x02\x00"sv;
  file += "\xff\xda\x00\x0c\x03\x01\x00\x02\x00\x03\x00\x00\x3f\x00"sv;
  Rng rng(0);
  for (int block = 0; block < 16 * 6; ++block) {
    file += static_cast<char>((rng() & 0b0'11'0'11'00U) | 0b10U);
  }
  return file + "\xff\xd9";
}

void install(jpeg_decompress_struct& jpeg, DecompressRow decompress_row) {
  reinterpret_cast<CoefficientController*>(jpeg.coef)->decompress_data = decompress_row;
  // It is still called for the rows that are skipped.
  reinterpret_cast<EntropyDecoder*>(jpeg.entropy)->decode_mcu = [](auto, auto) -> boolean {
    return TRUE;
  };
}

void install(jpeg_decompress_struct& jpeg, ConvertColors convert_colors) {
  reinterpret_cast<ColorConverter*>(jpeg.cconvert)->color_convert = convert_colors;
}

InverseDct inverse_dct_of(const jpeg_decompress_struct& jpeg,
                          const jpeg_component_info& component) {
  return reinterpret_cast<const InverseDcts*>(jpeg.idct)->of_component[component.component_index];
}

bool enabled() {
  static const bool answer = [] {
    const char* setting = std::getenv("FEEDLINE_FAST_JPEG");
    return kKnownLibrary && (setting == nullptr || setting != "0"sv) && passes_self_check();
  }();
  return answer;
}

}  // namespace feedline::io::huffman
