#include "images/exif.h"

#include <cstddef>
#include <utility>

#include "formats/bytes.h"

namespace feedline::io {

int exif_orientation(std::string_view exif) {
  constexpr std::size_t kOrientationTag = 0x0112;
  constexpr std::size_t kLongType = 4;
  constexpr std::size_t kEntrySize = 12;

  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;

  // A number beyond the end reads as 0, which is no tag, no count and no orientation.
  const auto number = [&](std::size_t at, std::size_t size) {
    const std::string_view digits = at + size <= exif.size() ? exif.substr(at, size) : "";
    return big_endian ? big_endian_in(digits) : little_endian_in(digits);
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0, count = number(directory, 2); i < count; ++i) {
    const std::size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Turn::Turn(int orientation)
    : mirrors_rows(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
      mirrors_columns(orientation == 2 || orientation == 3 || orientation >= 7),
      transposes(orientation >= 5) {}

Region Turn::stored(const Region& region, int height, int width) const {
  Region result = region;
  if (transposes) {
    std::swap(result.top, result.left);
    std::swap(result.height, result.width);
    std::swap(height, width);
  }
  if (mirrors_rows) result.top = height - result.top - result.height;
  if (mirrors_columns) result.left = width - result.left - result.width;
  return result;
}

}  // namespace feedline::io
