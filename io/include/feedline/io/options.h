#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "feedline/core/dtype.h"
#include "feedline/core/json.h"

// How files and images are read.

namespace feedline::io {

inline constexpr std::uint64_t kDefaultMaxRecordBytes = std::uint64_t{256} << 20U;

struct TextLinesOptions {
  /// Whether lines that hold only white space are samples too.
  bool keep_blank_lines = false;
  /// A name that iconv knows. By default UTF-8, or the UTF-16 or UTF-32 that the file starts as.
  std::string encoding{};
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
  /// Whether the source has random access, through a saved index. The files must then be local and
  /// not compressed.
  bool indexed = false;
};

struct JsonLinesOptions {
  /// The fields to keep, which every line must have. By default, the whole value.
  std::optional<std::vector<std::string>> columns{};
  std::string encoding{};
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
  std::uint64_t max_depth = kDefaultMaxJsonDepth;
  bool indexed = false;
};

struct JsonOptions {
  /// The field that holds the array, where each file is an object.
  std::optional<std::string> field{};
  std::string encoding{};
  /// These two limit each item.
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
  std::uint64_t max_depth = kDefaultMaxJsonDepth;
};

struct CsvOptions {
  /// By default a comma, tab, semicolon or bar, whichever fits the start of each file.
  std::optional<char> delimiter{};
  /// How many lines stand above the header. By default, those that are evidently titles.
  std::optional<std::uint64_t> skip_lines{};
  /// The names of the columns, for files that have no header.
  std::optional<std::vector<std::string>> fieldnames{};
  /// False if quotation marks are ordinary characters.
  bool quoting = true;
  std::string encoding{};
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
  /// Columns to parse as numbers, as in {"price", DType::kFloat32}. An int64, float64 or bool is a
  /// plain value, and any other is a tensor without dimensions.
  std::vector<std::pair<std::string, DType>> dtypes{};
  bool indexed = false;
};

struct TFRecordOptions {
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
};

struct WebDatasetOptions {
  /// Whether `cls`, `txt`, `json` and `npy` members are decoded, and `gz` members unpacked.
  bool decode = true;
  /// For each member, before and after unpacking.
  std::uint64_t max_record_bytes = kDefaultMaxRecordBytes;
  /// If not empty, a sample has only `__key__` and these, as in {"image", "jpg;png"}. Each comes
  /// from the first of its extensions that the sample has, and a sample that has none is a bad one.
  std::vector<std::pair<std::string, std::string>> fields{};
};

/// The channels of a decoded image. The value is their number.
enum class ImageMode : std::uint8_t {
  kUnchanged = 0,  ///< the file's own channels and depth, and a palette's indexes
  kGray = 1,
  kGrayAlpha = 2,
  kRgb = 3,
  kRgbAlpha = 4,
};

inline constexpr std::int64_t kDefaultMaxPixels = 250'000'000;

}  // namespace feedline::io
