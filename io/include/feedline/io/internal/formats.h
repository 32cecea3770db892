#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/records.h"

namespace feedline::io {

/// Each of these reads a file that may be compressed.
RecordReaderPtr read_text_lines(const FileInfo& file, const TextLinesOptions& options);
RecordReaderPtr read_json_lines(const FileInfo& file, const JsonLinesOptions& options);
RecordReaderPtr read_json(const FileInfo& file, const JsonOptions& options);
RecordReaderPtr read_csv(const FileInfo& file, const CsvOptions& options);
RecordReaderPtr read_tfrecord(const FileInfo& file, const TFRecordOptions& options);

class TextReader;

/// Turns one record's UTF-8 into its value. It may read `BufferedInput::kPadding` bytes beyond the
/// text. Thread-safe. Throws DataError.
using RecordParser = std::function<Value(std::string_view text)>;

/// What a `TextIndex` needs to know of a format and its options.
struct TextFormat {
  /// The format's name and the options that decide where records lie, beside the two below.
  std::string settings;
  std::string encoding;
  std::uint64_t max_record_bytes = 0;
  std::function<std::shared_ptr<TextReader>(const FileInfo& file)> open;
  /// The parser for a file whose reader gave `layout`. Throws DataError.
  std::function<RecordParser(std::string_view layout)> parser;
};

TextFormat text_format(const TextLinesOptions& options);
TextFormat text_format(const JsonLinesOptions& options);
TextFormat text_format(const CsvOptions& options);

/// Throws `std::invalid_argument` unless `encoding` is empty or known.
void check_encoding(const std::string& encoding);

}  // namespace feedline::io
