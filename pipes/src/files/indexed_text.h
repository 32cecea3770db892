#pragma once

#include <string>
#include <vector>

#include "feedline/io/internal/formats.h"
#include "feedline/pipes/internal/file_stream.h"

namespace feedline::engine {

/// Throws DataError if one of `patterns` is remote. It asks no server.
void expect_local_text(const std::vector<std::string>& patterns);

/// The records that `stream` finds in some local `files`, with random access. Throws DataError.
Pipe indexed_text(std::vector<io::FileInfo> files, const FileFormat& stream,
                  const io::TextFormat& format);

}  // namespace feedline::engine
