#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/records.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// What a kind of file must supply to become a stream that shards, shuffles, reads ahead and
/// resumes. Files are given by their place in the list.
struct FileFormat {
  /// The source's name, and those of its arguments that decide which sample stands where.
  std::string name;
  std::string arguments{};
  /// What a record's number counts: "line".
  std::string unit;
  /// Called from any thread, and never waits.
  std::function<io::RecordReaderPtr(const io::FileInfo& file, std::uint32_t place)> open;
  /// If set, it may name a record better than its number does. An empty answer means that it
  /// cannot.
  std::function<std::string(const io::FileInfo& file, std::uint32_t place, std::uint64_t number,
                            const Column& column)>
      describe{};
  /// For a format whose files have parts that can be read by themselves, such as row groups: how
  /// many records each part of each file has. A file whose parts are not known is read whole.
  ///
  /// Parts, not files, are then shuffled and dealt to lanes, and the stream has a length. A part's
  /// reader is told to `seek` by a count alone, and is never asked for a record beyond the part.
  /// Its `seek` must neither wait nor throw, and may start a download.
  std::vector<std::optional<std::vector<std::uint64_t>>> parts{};
  /// About how much memory an open reader takes, if that is more than a few buffers.
  std::size_t reader_bytes = 0;
  /// Whether a reader does most of a part's work before it gives the first record.
  bool reads_parts_at_once = false;
};

/// The records of `files`, which must not be empty.
Pipe file_stream(std::vector<io::FileInfo> files, FileFormat format);

}  // namespace feedline::engine
