#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/core/errors.h"
#include "feedline/core/value.h"
#include "feedline/io/options.h"

namespace feedline {
class RowRun;
}

namespace feedline::io {

/// The error for `what`, such as "the line", having more than `limit` bytes.
DataError too_large(std::string_view what, std::uint64_t limit);

/// A place between two records of a file. The default is the file's start.
struct RecordPosition {
  std::uint64_t count = 0;   ///< how many lines or records come before it
  std::uint64_t offset = 0;  ///< in the file's unpacked contents, for readers that can use one
  /// How many of `count` begin no record, such as blank lines. Readers leave it to their caller.
  std::uint64_t others = 0;
};

/// One sample's part of a file, found but not yet parsed.
struct Record {
  /// Its line, or its place among the records, from 1.
  std::uint64_t number = 0;
  /// Where the next one starts. It is not set for a bad record.
  RecordPosition end{};
  /// Its contents, in whichever of the two forms suits the reader.
  Buffer bytes{};
  Value value{};
  /// Set if it is bad, although the file goes on.
  std::exception_ptr error{};
};

/// Reads one file as records. Finding them is sequential and cheap, and parsing is neither.
/// Making a reader never waits. The records do not depend on where reading was taken up.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  /// Called at most once, before `next`, with the end of a good record.
  virtual void seek(RecordPosition position) = 0;

  /// Throws DataError if the rest of the file cannot be read. One caller at a time.
  virtual std::optional<Record> next() = 0;

  /// For a table: gives up to `most` good records at once, which need no parsing, and no more once
  /// they have `bytes`. It may leave `rows` empty, and `next` then goes on. Throws as that does.
  virtual void next_rows(RowRun& /*rows*/, std::size_t /*most*/, std::size_t /*bytes*/) {}

  /// How far reading has come, as in "line 17". It may be empty.
  virtual std::string place() const = 0;

  /// Throws DataError. Any number of threads may call it, also while `next` runs.
  virtual Value parse(const Record& record) const = 0;
};

using RecordReaderPtr = std::unique_ptr<RecordReader>;

}  // namespace feedline::io
