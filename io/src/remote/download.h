#pragma once

#include <cstdint>

#include "feedline/io/internal/file.h"
#include "remote/http.h"

namespace feedline::io::remote {

/// The bytes of `file` from `begin` up to `end`, or up to its own end. The download starts at once,
/// runs a few megabytes ahead of the reader, and goes on where it was after a cut or a stall.
StreamPtr download(ResourcePtr resource, const FileInfo& file, std::uint64_t begin,
                   std::uint64_t end);

}  // namespace feedline::io::remote
