#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "feedline/io/internal/formats.h"
#include "feedline/io/internal/paths.h"
#include "files/buffered_input.h"

namespace feedline::io {

/// A reader whose records are lines, or runs of lines. It also tells an index where they lie.
///
/// After a `seek` into the middle of a record, it takes what follows for the start of one.
class TextReader : public RecordReader {
 public:
  TextReader(const FileInfo& file, const std::string& encoding)
      : input_(file, {.encoding = encoding}) {}

  void seek(RecordPosition position) final {
    start_once();
    lines_ = position.count;
    if (!input_.skip_to(position.offset)) {
      throw DataError("the file ends before the saved position");
    }
  }

  std::optional<Record> next() final {
    start_once();
    return find_record();
  }

  std::string place() const final { return fmt::format("line {}", lines_ + 1); }

  Value parse(const Record& record) const final { return parser_(record.bytes.view()); }

  const BufferedInput& input() const noexcept { return input_; }

  /// Where in the input the bytes of the latest record start.
  std::uint64_t record_offset() const noexcept { return record_offset_; }

  /// What `TextFormat::parser` must know of the file's start, once that has been read.
  virtual std::string layout() const { return {}; }

 protected:
  /// Reads what stands above the records, and returns their parser.
  virtual RecordParser start() = 0;
  virtual std::optional<Record> find_record() = 0;

  BufferedInput input_;
  std::uint64_t lines_ = 0;
  std::uint64_t record_offset_ = 0;

 private:
  void start_once() {
    if (!std::exchange(started_, true)) parser_ = start();
  }

  bool started_ = false;
  RecordParser parser_;
};

/// The extension that names a file's format: "tsv" for "a.tsv.gz".
inline std::string format_extension(std::string_view name) {
  if (is_compressor_extension(extension_of(name))) name = name.substr(0, name.rfind('.'));
  return extension_of(name);
}

}  // namespace feedline::io
