#include <fmt/core.h>

#include <set>

#include "feedline/io/internal/formats.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/file_stream.h"
#include "files/checks.h"
#include "files/indexed_text.h"

namespace feedline {
namespace {

using namespace engine;

/// Values are built and destroyed by recursion, for which a thread's stack must suffice.
constexpr std::uint64_t kDeepestJson = 10000;

template <class Options>
auto opener(io::RecordReaderPtr (*read)(const io::FileInfo&, const Options&),
            const Options& options) {
  check_record_limit(options.max_record_bytes);
  return [=](const io::FileInfo& file, std::uint32_t /*place*/) { return read(file, options); };
}

void check_names(const std::optional<std::vector<std::string>>& names, const char* argument) {
  if (names && (names->empty() || std::set(names->begin(), names->end()).size() < names->size())) {
    throw std::invalid_argument(
        fmt::format("{} must list at least one name, and none twice", argument));
  }
}

void check_depth(std::uint64_t max_depth) {
  if (max_depth == 0 || max_depth > kDeepestJson) {
    throw std::invalid_argument(fmt::format("max_depth must be from 1 to {}", kDeepestJson));
  }
}

void check_dtypes(const CsvOptions& options) {
  std::set<std::string> names;
  for (const auto& [name, dtype] : options.dtypes) {
    if (dtype == DType::kComplex64 || dtype == DType::kComplex128) {
      throw std::invalid_argument(fmt::format(
          "dtypes takes bool, integer and float types, but '{}' has {}", name, name_of(dtype)));
    }
    if (!names.insert(name).second) {
      throw std::invalid_argument(fmt::format("dtypes names '{}' twice", name));
    }
  }
}

/// A source of lines or rows: the stream `format`, or the same records through an index.
template <class Options>
Pipe text_source(const Paths& paths, const std::vector<std::string_view>& extensions,
                 FileFormat format, const Options& options) {
  io::check_encoding(options.encoding);
  if (options.indexed) expect_local_text(paths.patterns);
  std::vector<io::FileInfo> files = io::find_files(paths.patterns, extensions);
  return options.indexed ? indexed_text(std::move(files), format, io::text_format(options))
                         : file_stream(std::move(files), std::move(format));
}

}  // namespace

Pipe text_lines(const Paths& paths, const TextLinesOptions& options) {
  return text_source(paths, {},
                     {.name = "TextLines",
                      .arguments = options.keep_blank_lines ? "keep_blank_lines" : "",
                      .unit = "line",
                      .open = opener(io::read_text_lines, options)},
                     options);
}

Pipe json_lines(const Paths& paths, const JsonLinesOptions& options) {
  check_names(options.columns, "columns");
  check_depth(options.max_depth);
  return text_source(
      paths, {"jsonl", "ndjson", "jsonlines", "jl", "json"},
      {.name = "JsonLines", .unit = "line", .open = opener(io::read_json_lines, options)}, options);
}

Pipe json(const Paths& paths, const JsonOptions& options) {
  io::check_encoding(options.encoding);
  check_depth(options.max_depth);
  return file_stream(io::find_files(paths.patterns, {"json"}),
                     {.name = "Json",
                      .arguments = options.field ? "field=" + *options.field : "",
                      .unit = "item",
                      .open = opener(io::read_json, options)});
}

Pipe csv(const Paths& paths, const CsvOptions& options) {
  check_names(options.fieldnames, "fieldnames");
  check_dtypes(options);
  const auto delimiter = static_cast<unsigned char>(options.delimiter.value_or(','));
  if (delimiter == '"' || delimiter == '\r' || delimiter == '\n' || delimiter > 0x7f) {
    throw std::invalid_argument("delimiter must be an ASCII character, but no quote or line break");
  }
  std::string arguments;
  if (options.delimiter) arguments += fmt::format(" delimiter={}", *options.delimiter);
  if (options.skip_lines) arguments += fmt::format(" skip_lines={}", *options.skip_lines);
  if (options.fieldnames) arguments += " fieldnames";
  if (!options.quoting) arguments += " unquoted";
  return text_source(paths, {"csv", "tsv"},
                     {.name = "Csv",
                      .arguments = arguments.erase(0, 1),
                      .unit = "line",
                      .open = opener(io::read_csv, options)},
                     options);
}

Pipe tf_record(const Paths& paths, const TFRecordOptions& options) {
  return file_stream(
      io::find_files(paths.patterns, {"tfrecord", "tfrecords", "tfrec"}),
      {.name = "TFRecord", .unit = "record", .open = opener(io::read_tfrecord, options)});
}

}  // namespace feedline
